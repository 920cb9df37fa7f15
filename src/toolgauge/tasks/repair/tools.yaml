# Ten tools, and how to word a request for each.
#   values:    what to draw for an argument. A pair of numbers is a range, and # stands for a digit.
#              Enums and booleans need no entry.
#   sentences: each a list of phrasings. All but the first are shuffled, and one whose argument is left out is skipped.
#              [one|other] is a choice of words. The number of phrasings in a list is part of the examples' ids.
#              A boolean's phrasings come under its path: the one for true, then the one for false.
database_query:
  description: Read rows from a table.
  parameters:
    type: object
    properties:
      table: {type: string}
      columns: {type: array, items: {type: string}, minItems: 1}
      filter:
        type: object
        properties:
          field: {type: string}
          operator: {type: string, enum: [equal_to, greater_than, less_than]}
          value: {type: integer}
        required: [field, operator, value]
        additionalProperties: false
      limit: {type: integer, minimum: 1, maximum: 1000}
      distinct: {type: boolean, default: false}
    required: [table, columns, filter]
    additionalProperties: false
  values:
    table: [orders, customers, invoices, shipments, "events_20##"]
    columns: [id, status, created_at, country, total, owner]
    filter.field: [quantity, age_days, score, priority]
    filter.value: [1, 900]
    limit: [5, 500]
  sentences:
    - ["[Get|Fetch|Select|Read] {columns} from the {table} table.", "From table {table} [I need|we want|give me] {columns}."]
    - ["[Keep the|Take only the|Include just the] [rows|records] where {filter.field} is {filter.operator} {filter.value}."]
    - ["[Return|Show|Give] [at most|no more than] {limit} rows.", "[Stop after|Cap it at|Limit it to] {limit} rows."]
    - {distinct: ["[Drop|Remove|Leave out] duplicate rows.", "[Keep|Include] duplicate rows."]}

sql_executor:
  description: Run one SQL statement.
  parameters:
    type: object
    properties:
      statement: {type: string}
      connection:
        type: object
        properties:
          database: {type: string}
          port: {type: integer, minimum: 1, maximum: 65535}
        required: [database, port]
        additionalProperties: false
      isolation: {type: string, enum: [read_committed, repeatable_read, serializable]}
      timeout_seconds: {type: integer, minimum: 1, maximum: 600}
      dry_run: {type: boolean, default: false}
    required: [statement, connection, isolation]
    additionalProperties: false
  values:
    statement:
      - 'SELECT "name" FROM users WHERE id = ####'
      - 'DELETE FROM "sessions" WHERE age > ###'
      - 'UPDATE stock SET "count" = 0 WHERE sku = #####'
    connection.database: [billing, analytics, "shop_##", staging]
    connection.port: [5400, 5499]
    timeout_seconds: [5, 300]
  sentences:
    - ["[Run|Execute|Issue|Please run] `{statement}` [on|against] the {connection.database} database [at|on] port {connection.port}."]
    - ["[Use|Apply|I want] {isolation} isolation.", "The isolation level [is|must be|should be] {isolation}."]
    - ["[Give up|Time out|Abort it] after {timeout_seconds} seconds."]
    - {dry_run: ["[Make it|This is|Do only] a dry run.", "[Run|Do] it for real."]}

payment_transfer:
  description: Send money from an account.
  parameters:
    type: object
    properties:
      from_account: {type: string}
      recipient:
        type: object
        properties:
          name: {type: string}
          account: {type: string}
        required: [name, account]
        additionalProperties: false
      amount: {type: number, exclusiveMinimum: 0}
      currency: {type: string, enum: [USD, EUR, GBP, CHF]}
      memo: {type: string, maxLength: 140}
      instant: {type: boolean, default: false}
    required: [from_account, recipient, amount, currency]
    additionalProperties: false
  values:
    from_account: ["CHK-######", "SAV-######"]
    recipient.name: [Harbour Supplies, Northfield Rentals, City Water, Oak Lane Dental]
    recipient.account: ["ACC-########"]
    amount: [5.0, 5000.0]
    memo: ["invoice ####", 'the "spring" order', "rent for unit ##"]
  sentences:
    - ["[Send|Transfer|Wire|Move] {amount} {currency} from account {from_account}.", "[Pay|Please pay|I have to pay] {amount} {currency} out of {from_account}."]
    - ["[It goes to|The payee is|The money is for] {recipient.name}, [whose account is|with account|at account] {recipient.account}."]
    - ["[The memo is|Add the memo|Its memo should read] '{memo}'."]
    - {instant: ["[Make it instant|It must be instant|It has to arrive instantly].", "[It need not be instant|Do not make it instant]."]}

stripe_checkout:
  description: Create a hosted checkout session.
  parameters:
    type: object
    properties:
      mode: {type: string, enum: [payment, subscription]}
      line_item:
        type: object
        properties:
          price_id: {type: string}
          quantity: {type: integer, minimum: 1, maximum: 99}
        required: [price_id, quantity]
        additionalProperties: false
      success_url: {type: string}
      payment_methods: {type: array, items: {type: string, enum: [card, sepa_debit, ideal, link]}}
      allow_promotion_codes: {type: boolean, default: false}
    required: [mode, line_item, success_url]
    additionalProperties: false
  values:
    line_item.price_id: ["price_######"]
    line_item.quantity: [2, 40]
    success_url: ["https://shop.example/thanks/###", "https://store.example/done/###"]
  sentences:
    - ["[Open|Create|Start|Set up] a {mode} checkout [for|selling] {line_item.quantity} of {line_item.price_id}."]
    - ["[Send|Take|Redirect] the [buyer|customer] to {success_url} afterwards.", "[On success|Once it is paid,] go to {success_url} please."]
    - ["[Accept|Offer|They may pay by] {payment_methods}."]
    - {allow_promotion_codes: ["[Allow|Permit|Enable] promotion codes.", "[Do not allow|Refuse|Disable] promotion codes."]}

web_scraper:
  description: Extract parts of a web page.
  parameters:
    type: object
    properties:
      url: {type: string}
      selectors: {type: array, items: {type: string}, minItems: 1}
      output_format: {type: string, enum: [json, csv, plain_text]}
      crawl:
        type: object
        properties:
          max_pages: {type: integer, minimum: 1, maximum: 500}
          delay_seconds: {type: number, minimum: 0}
        required: [max_pages, delay_seconds]
        additionalProperties: false
      render_javascript: {type: boolean, default: false}
    required: [url, selectors, output_format]
    additionalProperties: false
  values:
    url: ["https://news.example/archive/####", "https://catalog.example/items/####"]
    selectors: [h1, span.price, div.summary, 'a[rel="next"]', li.tag]
    crawl.max_pages: [2, 200]
    crawl.delay_seconds: [0.1, 5.0]
  sentences:
    - ["[Scrape|Extract|Collect|Pull] {selectors} from {url} as {output_format}.", "[Fetch|Load|Visit] {url} and [give|send] me {selectors} in {output_format}."]
    - ["[Crawl|Follow|Go through] [up to|at most|no more than] {crawl.max_pages} pages, {crawl.delay_seconds} seconds apart."]
    - {render_javascript: ["[Render|Run|Execute] the JavaScript first.", "[Do not|No need to] [render|run] any JavaScript."]}

browser_navigate:
  description: Open a page in a browser.
  parameters:
    type: object
    properties:
      url: {type: string}
      wait_until: {type: string, enum: [load, dom_ready, network_idle]}
      viewport:
        type: object
        properties:
          width: {type: integer, minimum: 320, maximum: 3840}
          height: {type: integer, minimum: 240, maximum: 2160}
        required: [width, height]
        additionalProperties: false
      timeout_ms: {type: integer, minimum: 100, maximum: 60000}
      new_tab: {type: boolean, default: false}
    required: [url, wait_until]
    additionalProperties: false
  values:
    url: ["https://app.example/reports/#####", "https://docs.example/guide/#####"]
    viewport.width: [360, 2560]
    viewport.height: [480, 1440]
    timeout_ms: [3000, 30000]
  sentences:
    - ["[Go|Navigate|Browse] to {url} and wait until {wait_until}.", "[Open|Load|Visit] {url} and wait for {wait_until}."]
    - ["[Make the window|Make the viewport|The window should be] {viewport.width} wide and {viewport.height} [high|tall]."]
    - ["[Time out|Give up|Stop waiting] after {timeout_ms} [ms|milliseconds]."]
    - {new_tab: ["[Use|Do it in|I want] a new tab.", "[Stay in|Reuse] this tab."]}

cloud_provisioner:
  description: Create virtual machines.
  parameters:
    type: object
    properties:
      name: {type: string}
      region: {type: string, enum: [us-east, eu-west, ap-south]}
      count: {type: integer, minimum: 1, maximum: 64}
      disk:
        type: object
        properties:
          size_gb: {type: integer, minimum: 10, maximum: 4096}
          kind: {type: string, enum: [ssd, hdd]}
        required: [size_gb, kind]
        additionalProperties: false
      tags: {type: array, items: {type: string}}
      public_ip: {type: boolean, default: false}
    required: [name, region, count, disk]
    additionalProperties: false
  values:
    name: ["worker-###", "cache-###", "batch-###"]
    count: [2, 32]
    disk.size_gb: [40, 2000]
    tags: [staging, gpu, internal, nightly, shared]
  sentences:
    - ["[Create|Provision|Launch] {count} [machines|VMs] named {name} in {region}.", "In {region}, [start|bring up] {count} [machines|VMs] called {name}."]
    - ["[Give each|Each needs|Attach to each] a {disk.size_gb} GB {disk.kind} disk."]
    - ["[Tag them|Their tags are|Add the tags] {tags}."]
    - {public_ip: ["They [need|must have|should get] a public IP.", "They [must have|should get|need] no public IP."]}

container_deploy:
  description: Deploy a container image.
  parameters:
    type: object
    properties:
      image: {type: string}
      replicas: {type: integer, minimum: 1, maximum: 100}
      strategy: {type: string, enum: [rolling_update, blue_green, recreate]}
      resources:
        type: object
        properties:
          cpu: {type: number, exclusiveMinimum: 0, maximum: 64}
          memory_mb: {type: integer, minimum: 64}
        required: [cpu, memory_mb]
        additionalProperties: false
      ports: {type: array, items: {type: integer, minimum: 1, maximum: 65535}}
      auto_rollback: {type: boolean, default: true}
    required: [image, replicas, strategy]
    additionalProperties: false
  values:
    image: ["api:2.#.##", "frontend:1.##.#", "indexer:4.#.##"]
    replicas: [2, 30]
    resources.cpu: [0.25, 8.0]
    resources.memory_mb: [128, 8192]
    ports: [3000, 9999]
  sentences:
    - ["[Deploy|Release|Roll out] {image} with {replicas} replicas [by|via] {strategy}.", "[Ship|Run|Put out] {replicas} replicas of {image} using {strategy}."]
    - ["[Each gets|Give each|Each may use] {resources.cpu} CPUs and {resources.memory_mb} MB[| of memory]."]
    - ["[Expose|Open|Publish] ports {ports}."]
    - {auto_rollback: ["[Roll back|Revert] automatically [if it fails|on failure].", "[Never|Do not] roll back automatically."]}

calendar_scheduler:
  description: Put an event in the calendar.
  parameters:
    type: object
    properties:
      title: {type: string}
      start: {type: string, description: Local time as YYYY-MM-DDTHH:MM.}
      duration_minutes: {type: integer, minimum: 5, maximum: 480}
      recurrence:
        type: object
        properties:
          frequency: {type: string, enum: [daily, weekly, monthly]}
          occurrences: {type: integer, minimum: 2, maximum: 52}
        required: [frequency, occurrences]
        additionalProperties: false
      private: {type: boolean, default: false}
    required: [title, start, duration_minutes]
    additionalProperties: false
  values:
    title: [Budget review, 'Launch of "Atlas"', "Sprint ## planning", Piano lesson]
    start: ["2027-03-1#T09:30", "2027-06-2#T1#:00", "2027-11-1#T1#:15"]
    duration_minutes: [15, 180]
    recurrence.occurrences: [2, 12]
  sentences:
    - ["[Book|Schedule|Add|Put in] '{title}' [at|starting] {start} for {duration_minutes} minutes.", "[Block|Reserve|Set aside] {duration_minutes} minutes from {start} for '{title}'."]
    - ["[Repeat it|It recurs|Hold it] {recurrence.frequency}, {recurrence.occurrences} times [in all|in total|altogether]."]
    - {private: ["[Mark it|Keep it|It is] private.", "[Do not mark it|It is not|It need not be] private."]}

meeting_invite:
  description: Invite people to a meeting.
  parameters:
    type: object
    properties:
      subject: {type: string}
      attendees: {type: array, items: {type: string}, minItems: 1}
      location:
        type: object
        properties:
          room: {type: string}
          floor: {type: integer, minimum: 0, maximum: 60}
        required: [room, floor]
        additionalProperties: false
      importance: {type: string, enum: [low, normal, high]}
      reminder_minutes: {type: integer, minimum: 0, maximum: 1440}
      request_response: {type: boolean, default: true}
    required: [subject, attendees, location, importance]
    additionalProperties: false
  values:
    subject: [Quarterly numbers, 'Why "done" is not done', "Incident ### review", Hiring plan]
    attendees: [sales@corp.example, legal@corp.example, design@corp.example, ops@corp.example, it@corp.example]
    location.room: [Cedar, Maple, "B###", Summit]
    location.floor: [1, 40]
    reminder_minutes: [41, 120]
  sentences:
    - ["[Invite|Please invite|Ask|Call] {attendees} to '{subject}' [with|at] {importance} importance."]
    - ["[We meet in|It is in|We have booked] room {location.room} on floor {location.floor}."]
    - ["[Remind them|Send a reminder|Alert them] {reminder_minutes} minutes [before|ahead]."]
    - {request_response: ["[Request|I need|They must send] a response.", "[No response is needed|They need not respond]."]}
