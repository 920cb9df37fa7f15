# The families that the router can open. docs/reference/routing.md describes the format.
families:
  notes:
    terms: [note, notebook, notepad, list, checklist, todo, to-do list, wishlist, memo]
    hints: [grocery, shopping, item, jot, errand, to-dos, things to do, tick off, cross off, cross out,
            write down, to buy, my to do, playlist]
    ignore: [musical note, high note, side note, on that note, long list]
    tools:
      - {name: list_notes, description: "List the user's notes and lists.", safe_read: true}
      - name: create_note
        description: Create a note.
        parameters: {type: object, properties: {text: {type: string}}, required: [text]}
      - name: delete_note
        description: Delete a note.
        parameters: {type: object, properties: {id: {type: string}}, required: [id]}

  calendar:
    terms: [calendar, event, meeting, appointment, agenda, my schedule]
    hints: [schedule, scheduled, reschedule, reminder, remind, birthday, anniversary, party, am i free, am i busy,
            am i available, free time, my plans, planned, my day look, my week look, invite, availability, diary,
            standup, booked, reservation, conference, do i have anything, what do i have]
    cues: [lunch, dinner, breakfast, meet, dentist, interview, wedding, plans, recurring, repeating, rsvp, o'clock,
           happening, going on, coming up, upcoming, my plan, my week, day off, busy, repeat, haircut, doctor,
           january, february, march, april, june, july, august, september, october, november, december,
           monday, tuesday, wednesday, thursday, friday, saturday, sunday]
    ignore: [in the event, in any event, nice meeting you, meet you, happy birthday, event loop, event horizon, political party]
    tools:
      - {name: list_events, description: "List the user's upcoming events.", safe_read: true}
      - name: create_event
        description: Add an event to the calendar.
        parameters:
          {type: object, properties: {title: {type: string}, start: {type: string}}, required: [title, start]}
      - name: delete_event
        description: Delete an event.
        parameters: {type: object, properties: {id: {type: string}}, required: [id]}

  email:
    terms: [email, e-mail, emailed, mail, inbox, mailbox, gmail, outbox, spam folder, junk folder]
    hints: [message, reply, replied, respond, unread, attachment, contact, compose, draft, sender, newsletter, spam,
            write back, phone number, address book]
    cues: [forward, address, send it, send this, send that, outlook]
    patterns: ['[\w.+-]+@[\w-]+\.[\w.]+']
    ignore: [error message, help message, commit message, eye contact]
    tools:
      - {name: list_emails, description: List the newest emails in the inbox., safe_read: true}
      - name: send_email
        description: Send an email.
        parameters: {type: object, properties: {to: {type: string}, body: {type: string}}, required: [to, body]}
      - name: delete_email
        description: Delete an email.
        parameters: {type: object, properties: {id: {type: string}}, required: [id]}

  tasks:
    terms: [task, automation, scheduled job, scheduled task, recurring job, recurring task, background job,
            cron job, nightly job]
    hints: [job, cron, automate, routine]
    cues: [hourly, nightly, every hour, every night, every morning]
    ignore: [good job, great job, nice job, job interview, a job]
    tools:
      - {name: list_tasks, description: List the scheduled jobs., safe_read: true}
      - name: create_task
        description: Schedule a job.
        parameters: {type: object, properties: {what: {type: string}, when: {type: string}}, required: [what, when]}
      - name: delete_task
        description: Delete a scheduled job.
        parameters: {type: object, properties: {id: {type: string}}, required: [id]}

  documents:
    terms: [document, doc, spreadsheet, manuscript, word file]
    hints: [editor, my report, my essay, my proposal, my resume, my draft, slides, pdf, workspace, write-up]
    cues: [report, proposal, contract]
    tools:
      - {name: list_documents, description: "List the user's documents.", safe_read: true}
      - name: read_document
        description: Read a document.
        parameters: {type: object, properties: {id: {type: string}}, required: [id]}
      - name: edit_document
        description: Replace the text of a document.
        parameters: {type: object, properties: {id: {type: string}, text: {type: string}}, required: [id, text]}

  memory:
    terms: [memory, memorize, memorise]
    hints: [remember, remembered, forget, recall, know about me, keep in mind, my preference, i told you]
    ignore: [memory usage, memory leak, free memory, muscle memory, can't remember, forget it, i remember, i forget]
    tools:
      - {name: list_memories, description: List what is remembered about the user., safe_read: true}
      - name: save_memory
        description: Remember a fact.
        parameters: {type: object, properties: {text: {type: string}}, required: [text]}
      - name: delete_memory
        description: Forget a fact.
        parameters: {type: object, properties: {id: {type: string}}, required: [id]}

  skills:
    terms: [skill, preset, saved prompt]
    hints: [macro, persona, playbook, saved workflow, my template, saved setting]
    ignore: [soft skill, social skill, communication skill, life skill]
    tools:
      - {name: list_skills, description: List the saved presets., safe_read: true}
      - name: save_skill
        description: Save a preset.
        parameters: {type: object, properties: {name: {type: string}, text: {type: string}}, required: [name, text]}
      - name: delete_skill
        description: Delete a preset.
        parameters: {type: object, properties: {id: {type: string}}, required: [id]}

  cookbook:
    terms: [cookbook, model, model server, llm, gguf, checkpoint]
    hints: [endpoint, serving, weights, vllm, ollama, llama, qwen, mistral, gemma, hugging face, huggingface,
            quantized, quantised, inference server]
    cues: [download, serve, gpu]
    ignore: [role model, business model, mental model, fashion model, model answer, model are you]
    tools:
      - {name: list_models, description: List the downloaded and the running models., safe_read: true}
      - name: download_model
        description: Download a model.
        parameters: {type: object, properties: {name: {type: string}}, required: [name]}
      - name: serve_model
        description: Start serving a model.
        parameters: {type: object, properties: {name: {type: string}}, required: [name]}

  search:
    web: true
    terms: [news, headline, weather, forecast, stock, exchange rate, share price, the web, web search, the internet,
            online, current events, recent events, world events]
    hints: [price, temperature, rain, raining, rainy, snow, snowing, sunny, cloudy, windy, humid, humidity, storm,
            umbrella, raincoat, sunscreen, sunrise, sunset, thunderstorm, hurricane, currency, exchange, conversion rate,
            bitcoin, nasdaq, dow jones, shares, market, website, browse, browser, youtube, wikipedia, cnn, bbc, npr,
            newspaper, breaking, trending, who won, google it, google for, look up, top stories,
            in dollars, to dollar, dollar rate, in euros, to euro, earthquake]
    cues: [search, latest, us dollar, the dollar, euro, yen, rupee, peso, franc, yuan, sterling, usd, eur, gbp, inr, cad, rate, outside,
           jacket, coat, sweater, boots, gloves, temp, hot, cold, warm, wind, climate, happening, happened, going on,
           update me, election, economy, worth, degrees, colder, warmer, hotter, wear, is it going to, will it be,
           chance of, chances of, in the world, score, trading, article, president, flight, near me]
    patterns: ['(https?://|www\.)\S+']
    ignore: [good news, bad news, great news, under the weather, weather the storm, chicken stock, take stock,
             binary search, record breaking, prime rate, heart rate]
    tools:
      - name: web_search
        description: Search the web, for news, weather, prices or anything else.
        parameters: {type: object, properties: {query: {type: string}}, required: [query]}
      - name: fetch_page
        description: Fetch a web page.
        parameters: {type: object, properties: {url: {type: string}}, required: [url]}

  shell_files:
    terms: [file, directory, folder, subdirectory, subfolder, filename, filesystem, shell, terminal, bash, command,
            symlink, symbolic link]
    hints: [script, dir, path, pathname, disk, permission, process, variable, hostname, standard input, standard output,
            stdin, stdout, ssh, grep, chmod, sudo, rsync, gzip, tar, git, tmux, kernel, mount, mounted, unmount, alias,
            ip address, memory usage, free memory, cpu, port, logged in, checksum, md5, tarball, partition, unzip,
            awk, curl, wget, zsh]
    cues: [print, output, user, host, server, system, compress, archive, python, package, install, execute, string, lines, log]
    patterns: ['(~|\.{1,2})?/[\w.*$~{}-]+(/\S*)?', '\S*\*\S*\.\w+', '\$\{?[A-Za-z_]\S*',
               '[\w*./-]*\.(txt|log|sh|py|js|c|h|cpp|java|php|csv|json|yaml|yml|xml|html|conf|gz|zip|jpg|png|mp3|md)']
    ignore: [sea shell, egg shell, turtle shell, airport terminal, bus terminal, career path, movie script, monty python,
             thought process, string theory, file a, file for]
    tools:
      - name: list_files
        description: List the files in a folder.
        parameters: {type: object, properties: {path: {type: string}}}
      - name: read_file
        description: Read a file.
        parameters: {type: object, properties: {path: {type: string}}, required: [path]}
      - name: run_shell
        description: Run a shell command.
        parameters: {type: object, properties: {command: {type: string}}, required: [command]}
