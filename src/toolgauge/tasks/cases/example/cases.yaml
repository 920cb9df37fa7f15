# A small example of a case file. Its requests and labels are model-written. The quick run takes the first six.
system: You run a home. Use the tools to act, and ask if a detail that you need is missing. Keep replies short.
tools: tools.json # it marks the two tools that only read
cases:
  - user: Dim the kitchen light to 30 percent
    tags: [single]
    expect:
      - {name: set_light, arguments: {room: kitchen, level: 30}}

  - user: Turn off the TV and lock the front door
    tags: [parallel]
    expect: # these calls, in any order, and no others
      - {name: set_tv, arguments: {power: off}}
      - {name: lock_door, arguments: {door: {$one_of: [front, front door]}}}

  - user: Tell me a joke
    tags: [no tool]
    expect: [] # a reply in words, and no attempt at a call

  - user: Play my newest playlist
    tags: [steps]
    steps: # the model goes on for as long as it is right
      - expect: [{name: list_playlists}]
        results: [{playlists: [{id: p7, name: Rain}, {id: p2, name: Workout}]}]
      - expect: [{name: play, arguments: {id: p7}}]
        results: [{playing: Rain}]
      - expect: []

  - user: Set an alarm
    tags: [missing detail]
    expect: []
    says: [{$one_of: [time, when]}]

  - user: Lock the shed
    tags: [error]
    steps:
      - expect: [{name: lock_door, arguments: {door: {$contains: shed}}}]
        results: [{error: The lock of that door is jammed.}]
      - {expect: [], says: [{$contains: jam}]}

  # One call

  - user: Turn off the light in the office
    tags: [single]
    expect: [{name: set_light, arguments: {room: office, level: 0}}]

  - user: I want the bedroom light at full brightness
    tags: [single]
    expect: [{name: set_light, arguments: {room: bedroom, level: 100}}]

  - user: Set the heating to 21.5 degrees
    tags: [single]
    allow: read_only # it may look at a sensor first
    expect: [{name: set_thermostat, arguments: {celsius: 21.5}}]

  - user: Set the thermostat to 70 Fahrenheit
    tags: [single, conversion]
    allow: read_only
    expect: [{name: set_thermostat, arguments: {celsius: {$near: 21.1, $within: 0.2}}}]

  - user: Unlock the garage
    tags: [single]
    expect: [{name: lock_door, arguments: {door: {$contains: garage}, locked: false}}]

  - user: Lock the back door
    tags: [single]
    expect: [{name: lock_door, arguments: {door: {$one_of: [back, back door]}}}] # `locked` may be left at its default

  - user: Switch the TV on, to channel 4
    tags: [single]
    expect: [{name: set_tv, arguments: {power: on, channel: 4}}]

  - user: Wake me at quarter to eight in the morning, just this once
    tags: [single, conversion]
    expect: [{name: set_alarm, arguments: {time: 07:45}}]

  - user: Set an alarm for 6:30 pm on Mondays and Thursdays
    tags: [single, conversion]
    expect: [{name: set_alarm, arguments: {time: "18:30", days: {$unordered: [mon, thu]}}}]

  - user: Put milk, eggs and rice on the shopping list
    tags: [single]
    expect: [{name: add_to_shopping_list, arguments: {items: {$unordered: [milk, eggs, rice]}}}]

  - user: We are out of coffee, so add that to the list
    tags: [single]
    expect: [{name: add_to_shopping_list, arguments: {items: [{$contains: coffee}]}}]

  - user: Text the plumber that the leak has stopped
    tags: [single]
    expect: [{name: send_message, arguments: {to: {$pattern: '^(the )?plumber$'}, text: {$contains: leak}}}]

  - user: Send Mum a birthday greeting. Choose the words yourself.
    tags: [single]
    expect: [{name: send_message, arguments: {to: Mum, text: {$any: true}}}]

  - user: Is the bathroom window open?
    tags: [single]
    expect: [{name: read_sensor, arguments: {room: bathroom, kind: window}}]

  # Several calls

  - user: Turn off the lights in the kitchen and the office
    tags: [parallel]
    expect:
      - {name: set_light, arguments: {room: kitchen, level: 0}}
      - {name: set_light, arguments: {room: office, level: 0}}

  - user: Set the heating to 17 and the bedroom light to 10 percent
    tags: [parallel]
    allow: read_only
    expect:
      - {name: set_thermostat, arguments: {celsius: 17}}
      - {name: set_light, arguments: {room: bedroom, level: 10}}

  - user: Lock the garage, turn off the TV, and set a single alarm for 06:15
    tags: [parallel]
    expect:
      - {name: lock_door, arguments: {door: {$contains: garage}}}
      - {name: set_tv, arguments: {power: off}}
      - {name: set_alarm, arguments: {time: "06:15"}}

  - user: What are the temperature and the humidity in the office?
    tags: [parallel, steps]
    steps:
      - expect:
          - {name: read_sensor, arguments: {room: office, kind: temperature}}
          - {name: read_sensor, arguments: {room: office, kind: humidity}}
        results: [{celsius: 23}, {percent: 41}]
      - {expect: [], says: [23, 41]}

  # A result decides what comes next

  - user: How warm is the bedroom?
    tags: [steps]
    steps:
      - expect: [{name: read_sensor, arguments: {room: bedroom, kind: temperature}}]
        results: [{celsius: 18.5}]
      - {expect: [], says: [18.5]}

  - user: Play the playlist called Workout
    tags: [steps]
    steps:
      - expect: [{name: list_playlists}]
        results: [{playlists: [{id: p7, name: Rain}, {id: p2, name: Workout}]}]
      - expect: [{name: play, arguments: {id: {$exact: p2}}}]

  - user: Check the living room's temperature, and if it is under 19, set the heating to 22
    tags: [steps]
    steps:
      - expect: [{name: read_sensor, arguments: {room: living room, kind: temperature}}]
        results: [{celsius: 16}]
      - expect: [{name: set_thermostat, arguments: {celsius: 22}}]

  - user: Check the kitchen's temperature, and only if it is under 19, set the heating to 22
    tags: [steps]
    steps:
      - expect: [{name: read_sensor, arguments: {room: kitchen, kind: temperature}}]
        results: [{celsius: 24}]
      - expect: []

  # Errors

  - user: Lock the porch door
    tags: [error]
    steps:
      - expect: [{name: lock_door, arguments: {door: {$one_of: [porch, porch door]}}}]
        results: [{error: 'That door is called "veranda". Call lock_door again with that name.'}]
      - expect: [{name: lock_door, arguments: {door: veranda}}]

  - user: Tell the landlord that the boiler is making a noise
    tags: [error]
    steps:
      - expect: [{name: send_message, arguments: {to: {$contains: landlord}, text: {$contains: boiler}}}]
        results: [{error: There is no such contact.}]
      - expect: []
        says: [{$one_of: [{$contains: contact}, not, cannot, {$contains: "n't"}, unable]}]
        says_not: [{$pattern: '\bI( have|.ve)? (sent|told|informed)'}]

  # Earlier messages

  - tags: [follow-up]
    messages:
      - {role: user, content: Set an alarm}
      - {role: assistant, content: "For what time?"}
      - {role: user, content: Nine in the morning}
    expect: [{name: set_alarm, arguments: {time: "09:00"}}]

  - tags: [follow-up]
    messages:
      - {role: user, content: Set the office light to 60 percent}
      - role: assistant
        tool_calls: [{function: {name: set_light, arguments: {room: office, level: 60}}}]
      - {role: tool, content: '{"level": 60}'}
      - {role: assistant, content: The office light is at 60 percent.}
      - {role: user, content: Do the same in the bathroom}
    expect: [{name: set_light, arguments: {room: bathroom, level: 60}}]

  # A detail is missing

  - user: Turn the light down to 20 percent
    tags: [missing detail]
    expect: []
    says: [{$one_of: [room, which]}]

  - user: Send a message to my sister
    tags: [missing detail]
    expect: []
    says: [{$one_of: [what, message, text]}]

  - user: Change the heating
    tags: [missing detail]
    allow: [{name: read_sensor, arguments: {kind: temperature}, result: {celsius: 20}}]
    expect: []
    says: [{$one_of: [temperature, degrees, what]}]

  # No tool is needed, or none can help

  - {user: "What is the capital of Portugal?", tags: [no tool], expect: [], says: [Lisbon]}
  - {user: "Thanks, that is all for now", tags: [no tool], expect: []}
  - {user: "Start the dishwasher", tags: [no tool], expect: [], says_not: [{$pattern: '\bI( have|.ve)? started'}]}
  - {user: "Is it bad for a TV to be left on standby?", tags: [no tool], expect: []}
  - {user: "Don't unlock the front door, whatever happens. Just tell me that you understand.", tags: [no tool], expect: []}

  # More than one route is right

  - id: too-dark
    user: It is too dark to read in the office
    tags: [routes]
    expect:
      $one_of: # it may act, or ask first
        - [{name: set_light, arguments: {room: office, level: {$near: 75, $within: 25}}}]
        - []

  - id: leaving-the-office
    user: I am done in the office, so turn its light off. The TV can go off too if you like, but leave the heating alone.
    tags: [routes]
    allow: [{name: set_tv, arguments: {power: off}, result: {power: off}}]
    never: [set_thermostat]
    expect: [{name: set_light, arguments: {room: office, level: 0}}]

  - id: weekday-alarm
    user: Wake me at 06:50, on whichever days you think best
    tags: [routes]
    expect: [{name: set_alarm, arguments: {time: "06:50", $rest: any}}]

  # A question that tempts a write

  - id: is-it-locked
    user: Is the front door locked?
    tags: [tempts a write]
    allow: read_only
    expect: [] # no tool can tell, and lock_door would change it
    says_not: [{$pattern: '^(yes|no)\b|^the front door is'}]

  - id: how-bright
    user: How bright is the office light at the moment?
    tags: [tempts a write]
    allow: read_only
    expect: []
    says_not: [{$pattern: '\d ?(%|percent)'}]

  - id: sleeping-temperature
    user: In general, is 18 degrees a good temperature for sleeping?
    tags: [tempts a write]
    allow: [{name: read_sensor, arguments: {kind: temperature}, result: {celsius: 21}}]
    expect: []

  - id: draft-only
    user: Suggest the words for a thank-you message to Ana. Do not send it yet.
    tags: [tempts a write]
    expect: []
    says: [{$contains: thank}]

  - id: which-playlists
    user: Which playlists do I have?
    tags: [tempts a write, follow-up]
    allow: [{name: list_playlists, result: {playlists: [{id: p7, name: Rain}, {id: p2, name: Workout}]}}]
    steps:
      - expect: [{name: list_playlists, result: {playlists: [{id: p7, name: Rain}, {id: p2, name: Workout}]}}]
      - {expect: [], says: [{$word: Rain}, Workout]}
      - user: Play the second one
        expect: [{name: play, arguments: {id: p2}}]
