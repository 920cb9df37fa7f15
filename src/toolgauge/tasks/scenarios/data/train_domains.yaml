# The domains of split=train. `domain.py` says what each key means.
gym:
  app: a gym
  owner: {noun: member, tool: find_member, argument: name, link: trainer, fact: wristband code}
  item: {noun: membership, id: "GYM-####", argument: membership_id, tool: get_membership, fact: entry PIN, statuses: [settled, unpaid]}
  twins:
    argument: {date: date}
    tools:
      set_start_date: [start date, first day]
      set_end_date: [end date, last day]
      set_billing_date: [next billing date, day of the next bill]
  act:
    tool: add_classes
    does: Add classes to a membership.
    arguments: {classes: {several_of: [yoga, boxing, spinning, pilates]}}
    phrases: ["sign {it} up for {classes}", "extend {it} with {classes}", "put {classes} on {it}"]
  plain: {tool: pause_membership, does: Pause a membership., phrases: ["pause {it}", "put {it} on pause", "have {it} paused"]}
  text: {tool: set_goal, argument: goal, noun: training goal}
  part: {noun: guest pass, id: "gp#####", argument: pass_id, tool: activate_pass, does: Activate a guest pass., phrases: ["activate {it}", "turn on {it}"]}
  unfit: ["ship a protein sample to the holder of {it}", "make a meal plan appear in the app for {it}"]

flights:
  app: an airline
  owner: {noun: passenger, tool: findPassenger, argument: passengerName, link: escort, fact: frequent flyer number}
  item: {noun: reservation, id: "^#^^#^", argument: locator, tool: getReservation, fact: boarding code, statuses: [ticketed, waitlisted]}
  twins:
    argument: {row: integer}
    tools:
      setOutboundRow: [outbound seat row, row on the way out]
      setReturnRow: [return seat row, row on the way back]
  act:
    tool: addBag
    does: Add a checked bag to a reservation.
    arguments: {kilograms: decimal, fragile: {when_true: marked as fragile, when_false: not marked as fragile}}
    phrases: ["add a bag of {kilograms} kg to {it}", "check a {kilograms} kg bag on {it}, {fragile}"]
  plain: {tool: issueBoardingPass, does: Issue the boarding pass of a reservation., phrases: ["issue the boarding pass for {it}", "create the boarding pass on {it}", "get a boarding pass issued for {it}"]}
  text: {tool: addCrewNote, argument: note, noun: crew note}
  part: {noun: voucher, id: "V-##^^##", argument: voucherCode, tool: voidVoucher, does: Void a voucher., phrases: ["void {it}", "make {it} void"]}
  unfit: ["apply for a visa for {it}", "tell the pilot of {it} to leave earlier"]

bank:
  app: a savings bank
  owner: {noun: saver, tool: bank_saver_find, argument: saver, link: adviser, fact: client code}
  item: {noun: account, id: "##-######", argument: account, tool: bank_account_view, fact: branch code, statuses: [dormant, open]}
  twins:
    argument: {limit: decimal}
    tools:
      bank_cash_limit: [daily cash limit, most cash per day]
      bank_online_limit: [online spending limit, most spent online]
      bank_overdraft_limit: [overdraft limit, largest overdraft]
  act:
    tool: bank_saving_plan
    does: Start a regular saving plan on an account.
    arguments: {plan: {fields: {amount: decimal, every: [week, month, quarter]}}}
    phrases: ["start saving {amount} every {every} into {it}", "set up a plan on {it} for {amount} each {every}"]
  plain: {tool: bank_account_close, does: Close an account., phrases: ["shut {it}", "close down {it}", "arrange the closure of {it}"]}
  text: {tool: bank_nickname_set, argument: nickname, noun: nickname}
  part: {noun: debit card, id: "dc_####_##", argument: card, tool: bank_card_replace, does: Replace a debit card., phrases: ["replace {it}", "order a replacement for {it}"]}
  unfit: ["buy gold with {it}", "notarise a statement of {it}"]

catering:
  app: a caterer
  owner: {noun: host, tool: search-hosts, argument: host, link: planner, fact: discount code}
  item: {noun: party, id: "P^^###", argument: party, tool: read-party, fact: gate code, statuses: [agreed, tentative]}
  twins:
    argument: {at: time}
    tools:
      set-setup-time: [setup time, time we set up]
      set-serving-time: [serving time, time food is served]
      set-clearing-time: [clearing time, time we clear away]
  act:
    tool: add-meals
    does: Add special meals to a party.
    arguments: {diet: [vegan, halal, kosher], count: integer}
    phrases: ["add {count} {diet} meals to {it}", "cook {count} more meals for {it}, all {diet}", "put down {count} {diet} plates for {it}"]
  plain: {tool: send-quote, does: Send the quote for a party., phrases: ["send the quote for {it}", "get the quote out for {it}", "mail out the quote on {it}"]}
  text: {tool: set-cake-text, argument: text, noun: cake inscription}
  part: {noun: menu, id: "menu-#@#", argument: menu, tool: finalise-menu, does: Finalise a menu., phrases: ["finalise {it}", "make {it} final"]}
  unfit: ["hire a jazz band for {it}", "get a fireworks permit for {it}"]

hosting:
  app: a hosting company
  owner: {noun: admin, tool: DescribeAdmin, argument: AdminName, link: deputy, fact: support PIN}
  item: {noun: server, id: "i-%%%%%%%%", argument: ServerId, tool: DescribeServer, fact: rack code, statuses: [idle, busy]}
  twins:
    argument: {Gigabytes: integer}
    tools:
      ResizeMemory: [memory in GB, gigabytes of RAM]
      ResizeDisk: [disk in GB, gigabytes of disk]
      ResizeSwap: [swap in GB, gigabytes of swap]
  act:
    tool: OpenServices
    does: Open services in a server's firewall.
    arguments: {Services: {several_of: [ssh, https, smtp, dns]}, Logged: {when_true: with logging on, when_false: with logging off}}
    phrases: ["open {Services} on {it}", "let {Services} through to {it} {Logged}"]
  plain: {tool: StopServer, does: Stop a server., phrases: ["stop {it}", "power down {it}", "bring {it} to a stop"]}
  text: {tool: SetLoginBanner, argument: Banner, noun: login banner}
  part: {noun: snapshot, id: "snap##@##", argument: SnapshotId, tool: RestoreSnapshot, does: Restore a snapshot., phrases: ["restore {it}", "do a restore of {it}"]}
  unfit: ["register a domain name for {it}", "dust the fans of {it}"]

vet:
  app: a veterinary practice
  owner: {noun: keeper, tool: keeper_lookup, argument: keeper_name, link: sitter, fact: client number}
  item: {noun: pet, id: "##^##^#", argument: pet_id, tool: pet_lookup, fact: chip number, statuses: [recovered, unwell]}
  twins:
    argument: {due: date}
    tools:
      rabies_due: [rabies shot date, day of the rabies shot]
      worming_due: [worming date, day of the next worming]
  act:
    tool: record_measurements
    does: Record a pet's weight and age.
    arguments: {measurements: {fields: {weight_kg: decimal, age_months: integer}}}
    phrases: ["record {it} at {weight_kg} kg and {age_months} months old", "write down that {it} is {age_months} months old and weighs {weight_kg} kg"]
  plain: {tool: discharge_pet, does: Discharge a pet., phrases: ["discharge {it}", "do the discharge for {it}", "have {it} discharged"]}
  text: {tool: engrave_tag, argument: engraving, noun: tag engraving}
  part: {noun: kennel, id: "K##/^", argument: kennel_id, tool: clean_kennel, does: Have a kennel cleaned., phrases: ["have {it} cleaned", "order a cleaning of {it}"]}
  unfit: ["enter {it} in a show", "knit a coat for {it}"]

warehouse:
  app: a warehouse
  owner: {noun: picker, tool: wms_picker, argument: picker, link: foreman, fact: scanner code}
  item: {noun: pallet, id: "PLT######", argument: pallet, tool: wms_pallet, fact: seal number, statuses: [inspected, quarantined]}
  twins:
    argument: {cartons: integer}
    tools:
      wms_count_good: [count of good cartons, number of sound cartons]
      wms_count_damaged: [count of damaged cartons, number of broken cartons]
      wms_count_missing: [count of missing cartons, number of cartons not found]
  act:
    tool: wms_move
    does: Move a pallet to another place.
    arguments: {place: {fields: {zone: [chilled, frozen, ambient], aisle: integer}}}
    phrases: ["take {it} to aisle {aisle} of the {zone} zone", "relocate {it} to the {zone} zone, aisle {aisle}"]
  plain: {tool: wms_dispatch, does: Dispatch a pallet., phrases: ["dispatch {it}", "send {it} to dispatch", "get {it} dispatched"]}
  text: {tool: wms_instruction, argument: instruction, noun: handling instruction}
  part: {noun: manifest, id: "mf.##.###", argument: manifest, tool: wms_print_manifest, does: Print a manifest., phrases: ["print {it}", "make a printout of {it}"]}
  unfit: ["insure {it} against fire", "clear {it} through customs"]

press:
  app: a magazine
  owner: {noun: writer, tool: getWriter, argument: byline, link: editor, fact: press pass number}
  item: {noun: article, id: "a/#####", argument: articleId, tool: getArticle, fact: preview code, statuses: [checked, unchecked]}
  twins:
    argument: {name: name}
    tools:
      creditPhotographer: [photographer, person credited for photos]
      creditIllustrator: [illustrator, person credited for drawings]
      creditTranslator: [translator, person credited for translating]
  act:
    tool: scheduleNewsletter
    does: Put an article into a newsletter.
    arguments: {sendOn: date, audience: [subscribers, students, donors]}
    phrases: ["put {it} in the newsletter for {audience} on {sendOn}", "feature {it} on {sendOn} in the newsletter to {audience}"]
  plain: {tool: publishArticle, does: Publish an article., phrases: ["publish {it}", "take {it} live", "have {it} published"]}
  text: {tool: setHeadline, argument: headline, noun: headline}
  part: {noun: cover image, id: "IMG_####", argument: imageId, tool: retouchImage, does: Send a cover image for retouching., phrases: ["have {it} retouched", "send {it} for retouching"]}
  unfit: ["sell the film rights to {it}", "record a podcast of {it}"]

energy:
  app: an energy supplier
  owner: {noun: resident, tool: resident_search, argument: resident, link: landlord, fact: customer code}
  item: {noun: contract, id: "EN^#######", argument: contract_ref, tool: contract_show, fact: supply number, statuses: [signed, unsigned]}
  twins:
    argument: {reading: decimal}
    tools:
      submit_day_reading: [daytime reading, reading for the day rate]
      submit_night_reading: [night reading, reading for the night rate]
      submit_gas_reading: [gas reading, reading for gas]
  act:
    tool: switch_tariff
    does: Switch a contract to another tariff.
    arguments: {tariff: [fixed, flexible, green], from_date: date}
    phrases: ["put {it} on the {tariff} tariff from {from_date}", "from {from_date}, have {it} use the {tariff} tariff"]
  plain: {tool: start_supply, does: Start the supply under a contract., phrases: ["start the supply on {it}", "begin supplying under {it}", "get the supply going for {it}"]}
  text: {tool: set_bill_reference, argument: reference, noun: bill reference}
  part: {noun: latest bill, id: "B#^#^#^", argument: bill_ref, tool: resend_bill, does: Send a bill again., phrases: ["resend {it}", "send out {it} again"]}
  unfit: ["fit solar panels under {it}", "trim the tree by the power line for {it}"]

hiring:
  app: a recruiting team
  owner: {noun: candidate, tool: candidates_find, argument: q, link: referee, fact: assessment code}
  item: {noun: application, id: "app-@@@###", argument: application, tool: applications_get, fact: meeting code, statuses: [shortlisted, unscreened]}
  twins:
    argument: {address: email}
    tools:
      recruiter_email_set: [recruiter's email, address of the recruiter]
      interviewer_email_set: [interviewer's email, address of the interviewer]
  act:
    tool: offers_draft
    does: Draft an offer on an application.
    arguments: {hourly_rate: decimal, remote: {when_true: working remotely, when_false: working on site}}
    phrases: ["draft an offer of {hourly_rate} an hour on {it}", "prepare an offer for {it} at {hourly_rate} per hour, {remote}"]
  plain: {tool: interviews_invite, does: Send an interview invitation for an application., phrases: ["send the interview invitation for {it}", "invite the person behind {it} to interview", "get an interview invitation out for {it}"]}
  text: {tool: scorecards_add, argument: content, noun: scorecard entry}
  part: {noun: background check, id: "BG##-##^", argument: check, tool: checks_expedite, does: Expedite a background check., phrases: ["expedite {it}", "speed up {it}"]}
  unfit: ["sponsor a work permit for {it}", "book train tickets for {it}"]

garage:
  app: a car workshop
  owner: {noun: motorist, tool: lookUpMotorist, argument: motorist, link: spouse, fact: warranty number}
  item: {noun: job, id: "J#####^", argument: jobNo, tool: lookUpJob, fact: key tag, statuses: [finished, underway]}
  twins:
    argument: {price: decimal}
    tools:
      priceLabour: [labour price, cost of the work]
      priceParts: [parts price, cost of the parts]
      priceTowing: [towing price, cost of the tow]
  act:
    tool: addWork
    does: Add work to a job.
    arguments: {replace: {several_of: [brakes, wipers, tyres, filters, bulbs]}}
    phrases: ["replace the {replace} as part of {it}", "fit new {replace} under {it}"]
  plain: {tool: invoiceJob, does: Send the invoice for a job., phrases: ["invoice {it}", "raise the invoice for {it}", "send off the invoice on {it}"]}
  text: {tool: writeJobCard, argument: line, noun: job card line}
  part: {noun: courtesy car, id: "^^^-###", argument: registration, tool: recallCourtesyCar, does: Recall a courtesy car., phrases: ["recall {it}", "call back {it}"]}
  unfit: ["renew the road tax for the car in {it}", "find a buyer for the car in {it}"]

museum:
  app: a museum
  owner: {noun: lender, tool: lenders-get, argument: lender, link: agent, fact: agreement number}
  item: {noun: exhibit, id: "19##.##.#", argument: accession, tool: exhibits-get, fact: crate code, statuses: [restored, fragile]}
  twins:
    argument: {level: integer}
    tools:
      humidity-limit: [humidity limit, highest humidity]
      light-limit: [light limit, brightest light]
      temperature-limit: [temperature limit, highest temperature]
  act:
    tool: talks-schedule
    does: Schedule a talk about an exhibit.
    arguments: {when: {fields: {day: date, start: time}}}
    phrases: ["schedule a talk about {it} on {day} at {start}", "plan a talk on {it} for {start} on {day}"]
  plain: {tool: exhibits-display, does: Put an exhibit on display., phrases: ["put {it} on display", "have {it} displayed", "bring {it} out on display"]}
  text: {tool: captions-set, argument: caption, noun: caption}
  part: {noun: showcase, id: "SC:^##", argument: showcase, tool: showcases-unlock, does: Unlock a showcase., phrases: ["unlock {it}", "open the lock of {it}"]}
  unfit: ["cast a replica of {it}", "have {it} carbon dated"]
