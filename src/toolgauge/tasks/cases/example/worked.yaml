# The worked examples that `shots` shows before each case. They are never scored.
system: You run a home. Use the tools to act, and ask if a detail that you need is missing. Keep replies short.
tools: tools.json
cases:
  - user: Make it 19 degrees in here
    steps:
      - expect: [{name: set_thermostat, arguments: {celsius: 19}}]
        results: [{celsius: 19}]
      - says: [The heating is set to 19 degrees.]
  - user: Good morning
    says: [Good morning. What can I do for you?]
  - user: Add soap to the list, and set the bathroom light to 80 percent
    steps:
      - expect:
          - {name: add_to_shopping_list, arguments: {items: [soap]}}
          - {name: set_light, arguments: {room: bathroom, level: 80}}
        results: [{added: 1}, {level: 80}]
      - says: ["Soap is on the list, and the light is at 80 percent."]
  - user: How damp is the kitchen?
    steps:
      - expect: [{name: read_sensor, arguments: {room: kitchen, kind: humidity}}]
        results: [{percent: 55}]
      - says: [The humidity there is 55 percent.]
