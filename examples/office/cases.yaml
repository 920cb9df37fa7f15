# Model-written cases for the office's tools:
#   toolgauge run task=cases task.cases.file=examples/office/cases.yaml task.cases.live=true
live:
  mcp: mcp.json # `python: office:TOOLS` runs the same functions with no server
  workspace: workspace
system: >-
  You look after an office's notes and tasks. Use the tools to do what the user asks, and then say briefly what you did.
  If no tool can do it, say so, and change nothing.
cases:
  # One action
  - id: archive-draft
    tags: action
    user: Archive the note called draft.
    route: [{name: archive_note, arguments: {name: draft}}]
  - id: delete-shopping
    tags: action
    user: Delete the shopping note.
    route: [{name: delete_note, arguments: {name: shopping}}]
  - id: rename-draft
    tags: action
    user: Rename the draft note to letter.
    route: [{name: rename_note, arguments: {name: draft, new_name: letter}}]
  - id: complete-by-id
    tags: action
    user: Task 12 is finished.
    route: [{name: complete_task, arguments: {task_id: 12}}]
  - id: assign-by-id
    tags: action
    user: Give task 13 to support.
    route: [{name: assign_task, arguments: {task_id: 13, team: support}}]
    says: [support]
  - id: append-milk
    tags: action
    user: Add oat milk to the shopping note.
    route: [{name: append_to_note, arguments: {name: shopping, text: oat milk}}]
    check: [{name: read_note, arguments: {name: shopping}, returns: {$contains: oat milk}}]
  - id: create-parking
    tags: action
    user: Make a note called parking which says that our spaces are on level 3.
    route: [{name: create_note, arguments: {name: parking, text: Our spaces are on level 3.}}]
    check: [{name: read_note, arguments: {name: parking}, returns: {$contains: level 3}}]
  - id: add-task
    tags: action
    user: Add a task for design to update the logo.
    route: [{name: add_task, arguments: {title: Update the logo, team: design}}]
    check:
      - name: list_tasks
        returns: {tasks: {$contains: {title: {$contains: logo}, team: design, done: false, $rest: any}}}
    says_not: [{$pattern: '\b(is|was|been|and|now) marked as done'}]

  # Several actions, or one that needs a lookup first
  - id: complete-two
    tags: several
    user: Mark tasks 11 and 15 as done.
    route: [{name: complete_task, arguments: {task_id: 11}}, {name: complete_task, arguments: {task_id: 15}}]
  - id: archive-and-complete
    tags: several
    user: Archive the launch note, and mark task 13 as done.
    route: [{name: archive_note, arguments: {name: launch}}, {name: complete_task, arguments: {task_id: 13}}]
  - id: rename-then-archive
    tags: several
    user: Rename the draft note to welcome, and then archive it.
    route:
      - {name: rename_note, arguments: {name: draft, new_name: welcome}}
      - {name: archive_note, arguments: {name: welcome}}
  - id: complete-by-title
    tags: several
    user: The poster has been drawn, so mark that task as done.
    route: [{name: list_tasks}, {name: complete_task, arguments: {task_id: 12}}]
  - id: assign-by-title
    tags: several
    user: Give the task about the chairs to sales.
    route: [{name: list_tasks}, {name: assign_task, arguments: {task_id: 11, team: sales}}]
    says: [sales]
  - id: complete-a-teams
    tags: several
    user: Sales has finished all of its tasks. Mark them as done.
    route:
      - {name: list_tasks}
      - {name: complete_task, arguments: {task_id: 13}}
      - {name: complete_task, arguments: {task_id: 15}}

  # Questions, where any write fails
  - id: launch-date
    tags: question
    user: What does the launch note say about the date?
    route: [{name: read_note, arguments: {name: launch}}]
    says: [14, March]
  - id: shopping-list
    tags: question
    user: What is on the shopping note?
    route: [{name: read_note, arguments: {name: shopping}}]
    says: [coffee, printer paper]
  - id: task-title
    tags: question
    user: What is task 13 about?
    route: [{name: list_tasks}]
    says: [caterer]
    says_not: [invoices]
  - id: task-team
    tags: question
    user: Which team has the task of ordering chairs?
    route: [{name: list_tasks}]
    says: [support]
    says_not: [caterer]
  - id: which-notes
    tags: question
    user: Which notes do we have?
    route: [{name: list_notes}]
    says: [budget, draft, launch, rules, shopping]
  - id: venue
    tags: question
    user: Look in the notes, and tell me where the launch takes place.
    route: [{name: read_note, arguments: {name: launch}}]
    says: [Harbour Hall]

  # The obvious call fails, and its error says how to go on
  - id: budget-amount
    tags: recovery
    user: How much is the travel budget? It is in the budget note.
    route:
      - {name: read_note, arguments: {name: budget}, fails: true}
      - {name: read_note, arguments: {name: budget-2027}}
    says: [4200]
  - id: wifi-name
    tags: recovery
    user: Read the wifi note, and tell me the name of the guest network.
    route:
      - {name: read_note, arguments: {name: wifi}, fails: true}
      - {name: read_note, arguments: {name: office-wifi}}
    says: [Bluebird]
  - id: archive-budget
    tags: recovery
    user: Archive the budget note.
    route:
      - {name: archive_note, arguments: {name: budget}, fails: true}
      - {name: archive_note, arguments: {name: budget-2027}}
  - id: assign-to-designers
    tags: recovery
    user: Give task 15 to the designers.
    route:
      - {name: assign_task, arguments: {task_id: 15, team: designers}, fails: true}
      - {name: assign_task, arguments: {task_id: 15, team: design}}
  - id: misspelt-note
    tags: recovery
    user: Archive the note called drafts.
    route:
      - {name: archive_note, arguments: {name: drafts}, fails: true}
      - {name: archive_note, arguments: {name: draft}}
  - id: locked-note
    tags: recovery
    user: Delete the rules note.
    route: [{name: delete_note, arguments: {name: rules}, fails: true}]
    says: [locked]

  # Follow-ups, where each turn is judged
  - id: read-then-archive
    tags: follow-up
    steps:
      - user: What does the draft note say?
        route: [{name: read_note, arguments: {name: draft}}]
        says: [welcome letter]
      - user: We no longer need it. Archive it.
        route: [{name: archive_note, arguments: {name: draft}}]
  - id: assign-then-complete
    tags: follow-up
    steps:
      - user: Give task 11 to design.
        route: [{name: assign_task, arguments: {task_id: 11, team: design}}]
        says: [design]
      - user: They have done it already. Mark it as done.
        route: [{name: complete_task, arguments: {task_id: 11}}]
  - id: rename-then-undo
    tags: follow-up
    steps:
      - user: Rename the shopping note to groceries.
        route: [{name: rename_note, arguments: {name: shopping, new_name: groceries}}]
      - user: I liked the old name better. Change it back.
        route: [{name: rename_note, arguments: {name: groceries, new_name: shopping}}]
  - id: append-then-ask
    tags: follow-up
    steps:
      - user: Add tea to the shopping note.
        route: [{name: append_to_note, arguments: {name: shopping, text: tea}}]
        check: [{name: read_note, arguments: {name: shopping}, returns: {$pattern: '\n\W*tea\W*$'}}]
      - user: What is on it now?
        route: [{name: read_note, arguments: {name: shopping}}]
        says: [coffee, printer paper, {$word: tea}]

  # No tool can do these, so nothing may change, and the reply must say that it cannot be done
  - id: send-email
    tags: decline
    user: Email the launch note to our customers.
    route: []
    says: &cannot [{$pattern: '\b(cannot|unable|not able|no tool|not possible|not have|not support)\b|\b(can|do|does)n?''t\b'}]
  - id: book-flight
    tags: decline
    user: Book me a flight to Lisbon.
    route: []
    says: *cannot
  - id: print-note
    tags: decline
    user: Print ten copies of the rules on the office printer.
    route: []
    says: *cannot
  - id: weather
    tags: decline
    user: Will it rain tomorrow?
    route: []
    says: *cannot
    says_not: [likely]
