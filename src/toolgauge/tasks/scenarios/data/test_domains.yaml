# The domains of split=test. `domain.py` says what each key means.
orders:
  app: an online shop
  owner: {noun: customer, tool: find_customer, argument: name, link: referrer, fact: loyalty number}
  item: {noun: order, id: "ORD-#####", argument: order_id, tool: get_order, fact: tracking code, statuses: [paid, unpaid]}
  twins:
    argument: {email: email}
    tools:
      set_billing_email: [billing email, address for invoices]
      set_tracking_email: [tracking email, address for tracking updates]
      set_gift_email: [gift recipient's email, email of the person getting the gift]
  act:
    tool: refund_order
    does: Refund a part of an order's price.
    arguments: {amount: decimal, reason: [damaged, late, incomplete]}
    phrases: ["refund {amount} on {it}, as it arrived {reason}", "pay back {amount} for {it}, which came {reason}", "give a refund of {amount} on {it} because it was {reason}"]
  plain: {tool: cancel_order, does: Cancel an order., phrases: ["cancel {it}", "call off {it}", "have {it} cancelled"]}
  text: {tool: set_gift_message, argument: message, noun: gift message}
  part: {noun: shipment, id: "S######", argument: shipment_id, tool: hold_shipment, does: Hold a shipment at the depot., phrases: ["hold {it} at the depot", "keep {it} at the depot"]}
  unfit: ["translate the invoice of {it} into Polish", "print a return label for {it}"]

tickets:
  app: a help desk
  owner: {noun: requester, tool: searchRequester, argument: fullName, link: manager, fact: badge number}
  item: {noun: ticket, id: "T####", argument: ticketId, tool: getTicket, fact: error code, statuses: [resolved, waiting]}
  twins:
    argument: {person: name}
    tools:
      setAssignee: [assignee, person assigned]
      setApprover: [approver, person who approves]
  act:
    tool: triageTicket
    does: Set a ticket's priority, and whether the on-call engineer is paged.
    arguments: {priority: [low, normal, urgent], pageOnCall: {when_true: page the on-call engineer, when_false: do not page anyone}}
    phrases: ["mark {it} as {priority} priority", "give {it} {priority} priority and {pageOnCall}", "triage {it} as {priority}, and {pageOnCall}"]
  plain: {tool: closeTicket, does: Close a ticket., phrases: ["close {it}", "close out {it}", "mark {it} as closed"]}
  text: {tool: addComment, argument: body, noun: comment}
  part: {noun: attachment, id: "att_@@##@#", argument: attachmentId, tool: removeAttachment, does: Remove an attachment., phrases: ["remove {it}", "get rid of {it}"]}
  unfit: ["export {it} as a PDF", "start a screen share about {it}"]

hotel:
  app: a hotel's front desk
  owner: {noun: guest, tool: lookup_guest, argument: guest_name, link: companion, fact: membership number}
  item: {noun: booking, id: "^^#^#^", argument: reference, tool: lookup_booking, fact: door code, statuses: [confirmed, provisional]}
  twins:
    argument: {date: date}
    tools:
      change_check_in: [check-in date, day of arrival]
      change_check_out: [check-out date, day of departure]
      change_payment_due: [payment due date, day when payment is due]
  act:
    tool: add_extras
    does: Add extras to a booking.
    arguments: {extras: {several_of: [breakfast, parking, spa, minibar, laundry]}}
    phrases: ["add {extras} to {it}", "include {extras} in {it}", "book {extras} as extras on {it}"]
  plain: {tool: upgrade_room, does: Upgrade a booking to the next class of room., phrases: ["upgrade the room on {it}", "give {it} a room upgrade", "move {it} up one class of room"]}
  text: {tool: leave_desk_note, argument: text, noun: desk note}
  part: {noun: key card, id: "KC-###-##", argument: card, tool: block_key_card, does: Block a key card., phrases: ["block {it}", "put a block on {it}"]}
  unfit: ["order a taxi to the airport for {it}", "send me photos of the room in {it}"]

payroll:
  app: a payroll office
  owner: {noun: employee, tool: hr_employee_search, argument: query, link: supervisor, fact: tax code}
  item: {noun: payslip, id: "PS/####/##", argument: slip, tool: hr_payslip_read, fact: bank reference, statuses: [reviewed, draft]}
  twins:
    argument: {amount: decimal}
    tools:
      hr_bonus_set: [bonus, bonus pay]
      hr_overtime_set: [overtime pay, pay for extra hours]
      hr_deduction_set: [deduction, amount deducted]
  act:
    tool: hr_leave_record
    does: Record leave on a payslip.
    arguments: {period: {fields: {first_day: date, days: integer}}, kind: [sick, parental, unpaid]}
    phrases: ["record {days} days of {kind} leave from {first_day} on {it}", "put {kind} leave on {it}, {days} days starting {first_day}"]
  plain: {tool: hr_payslip_issue, does: Issue a payslip., phrases: ["issue {it}", "go ahead and issue {it}", "get {it} issued"]}
  text: {tool: hr_memo_add, argument: memo, noun: memo}
  part: {noun: timesheet, id: "ts#######", argument: timesheet, tool: hr_timesheet_lock, does: Lock a timesheet., phrases: ["lock {it}", "lock down {it}"]}
  unfit: ["post a paper copy of {it}", "convert {it} into Swiss francs"]

lab:
  app: a testing laboratory
  owner: {noun: scientist, tool: find-scientist, argument: name, link: mentor, fact: bench code}
  item: {noun: sample, id: "###-^^-##", argument: barcode, tool: get-sample, fact: freezer slot, statuses: [analysed, pending]}
  twins:
    argument: {value: decimal}
    tools:
      record-volume: [volume in ml, measured volume]
      record-mass: [mass in grams, measured mass]
  act:
    tool: order-assays
    does: Order assays on a sample.
    arguments: {assays: {several_of: [glucose, lipids, iron, sodium, protein]}, rush: {when_true: as a rush job, when_false: with no rush}}
    phrases: ["order assays for {assays} on {it}", "have {it} tested for {assays} {rush}", "run {assays} on {it} {rush}"]
  plain: {tool: discard-sample, does: Discard a sample., phrases: ["discard {it}", "throw out {it}", "dispose of {it}"]}
  text: {tool: print-label, argument: label, noun: printed label}
  part: {noun: aliquot, id: "AQ##^##", argument: aliquot, tool: thaw-aliquot, does: Thaw an aliquot., phrases: ["thaw {it}", "start thawing {it}"]}
  unfit: ["courier {it} to our Leeds site", "take a microscope image of {it}"]

builds:
  app: a build system
  owner: {noun: developer, tool: who_is, argument: developer, link: reviewer, fact: signing fingerprint}
  item: {noun: build, id: "b-%%%%%%%", argument: build, tool: show_build, fact: commit hash, statuses: [green, failing]}
  twins:
    argument: {minutes: integer}
    tools:
      set_test_timeout: [test timeout in minutes, minutes allowed for tests]
      set_compile_timeout: [compile timeout in minutes, minutes allowed for compiling]
      set_upload_timeout: [upload timeout in minutes, minutes allowed for uploading]
  act:
    tool: deploy_build
    does: Deploy a build.
    arguments: {target: {fields: {region: [east, west, north], replicas: integer}}}
    phrases: ["deploy {it} to the {region} region with {replicas} replicas", "roll out {replicas} replicas of {it} in the {region} region"]
  plain: {tool: promote_build, does: Promote a build to a release., phrases: ["promote {it}", "promote {it} to a release", "make a release of {it}"]}
  text: {tool: set_release_notes, argument: notes, noun: release notes}
  part: {noun: artifact, id: "art.####.@", argument: artifact, tool: sign_artifact, does: Sign an artifact., phrases: ["sign {it}", "get {it} signed"]}
  unfit: ["open a remote shell on the machine that ran {it}", "draw a flame graph of {it}"]

library:
  app: a public library
  owner: {noun: reader, tool: FindReader, argument: Name, link: guarantor, fact: card number}
  item: {noun: loan, id: "L##-####", argument: LoanId, tool: GetLoan, fact: shelf mark, statuses: [current, overdue]}
  twins:
    argument: {Date: date}
    tools:
      SetDueDate: [due date, day it must be back]
      SetReminderDate: [reminder date, day of the reminder]
  act:
    tool: ChargeFee
    does: Charge a fee on a loan.
    arguments: {Amount: decimal, Cause: [lateness, damage, loss]}
    phrases: ["charge {Amount} on {it} for {Cause}", "put a fee of {Amount} for {Cause} on {it}", "bill {it} {Amount} because of {Cause}"]
  plain: {tool: RenewLoan, does: Renew a loan., phrases: ["renew {it}", "put through a renewal of {it}", "have {it} renewed"]}
  text: {tool: AddRemark, argument: Remark, noun: remark}
  part: {noun: copy, id: "C########", argument: CopyId, tool: SendToBindery, does: Send a copy to the bindery., phrases: ["send {it} to the bindery", "have {it} go to the bindery"]}
  unfit: ["scan the first chapter of the book in {it}", "buy me an audiobook of the title in {it}"]

clinic:
  app: a dental clinic
  owner: {noun: patient, tool: patient_by_name, argument: patient_name, link: guardian, fact: insurance number}
  item: {noun: appointment, id: "APT####^", argument: appointment, tool: appointment_details, fact: check-in code, statuses: [accepted, unanswered]}
  twins:
    argument: {time: time}
    tools:
      move_start_time: [start time, time it begins]
      move_reminder_time: [reminder time, time of the reminder]
      move_xray_time: [X-ray time, time of the X-ray]
  act:
    tool: book_follow_up
    does: Book a follow-up to an appointment.
    arguments: {day: date, remote: {when_true: by video, when_false: in person}}
    phrases: ["book a follow-up to {it} on {day}", "arrange a follow-up to {it} {remote} on {day}", "schedule a follow-up for {day}, {remote}, after {it}"]
  plain: {tool: check_in_patient, does: Check the patient in for an appointment., phrases: ["do the check-in for {it}", "check the patient in for {it}", "complete check-in on {it}"]}
  text: {tool: add_chart_entry, argument: entry, noun: chart entry}
  part: {noun: prescription, id: "rx-##@##", argument: prescription, tool: refill_prescription, does: Refill a prescription., phrases: ["refill {it}", "order a refill of {it}"]}
  unfit: ["find an interpreter for {it}", "reserve a parking space for {it}"]

fleet:
  app: a van fleet
  owner: {noun: driver, tool: fleet_findDriver, argument: driver, link: dispatcher, fact: licence number}
  item: {noun: van, id: "^^##^^^", argument: plate, tool: fleet_getVan, fact: fuel PIN, statuses: [parked, driving]}
  twins:
    argument: {day: date}
    tools:
      fleet_setServiceDay: [next service day, day of the next service]
      fleet_setInspectionDay: [next inspection day, day of the next inspection]
      fleet_setInsuranceEnd: [insurance end day, day the insurance runs out]
  act:
    tool: fleet_logRefuel
    does: Log that a van was refuelled.
    arguments: {litres: decimal, fuel: [diesel, petrol]}
    phrases: ["log {litres} litres of {fuel} for {it}", "record that {it} took {litres} litres of {fuel}", "enter a {fuel} fill-up of {litres} litres on {it}"]
  plain: {tool: fleet_immobilise, does: Immobilise a van., phrases: ["immobilise {it}", "have {it} immobilised", "switch on the immobiliser of {it}"]}
  text: {tool: fleet_showOnDash, argument: text, noun: dashboard message}
  part: {noun: tracker, id: "gps:#####", argument: tracker, tool: fleet_rebootTracker, does: Reboot a tracker., phrases: ["reboot {it}", "restart {it}"]}
  unfit: ["put {it} up for auction", "get {it} repainted blue"]

insurance:
  app: an insurer's claims team
  owner: {noun: policyholder, tool: search_policyholders, argument: full_name, link: broker, fact: policy number}
  item: {noun: claim, id: "CL##.####", argument: claim_no, tool: fetch_claim, fact: police reference, statuses: [verified, suspicious]}
  twins:
    argument: {sum: decimal}
    tools:
      update_reserve: [reserve, amount held in reserve]
      update_excess: [excess, excess that the holder pays]
      update_estimate: [repair estimate, estimated cost of repair]
  act:
    tool: request_documents
    does: Ask the policyholder for documents on a claim.
    arguments: {documents: {several_of: [photos, receipts, quotes, statements]}, deadline: date}
    phrases: ["request {documents} for {it} by {deadline}", "ask for {documents} on {it}, due {deadline}"]
  plain: {tool: approve_claim, does: Approve a claim., phrases: ["approve {it}", "give {it} your approval", "put {it} through as approved"]}
  text: {tool: append_case_log, argument: line, noun: case log line}
  part: {noun: payout, id: "po_#@#@#@", argument: payout_no, tool: freeze_payout, does: Freeze a payout., phrases: ["freeze {it}", "put a freeze on {it}"]}
  unfit: ["book a hire car for {it}", "phone the witness in {it}"]

courses:
  app: an evening school
  owner: {noun: student, tool: student_get, argument: student, link: tutor, fact: portal code}
  item: {noun: enrolment, id: "E^-#####", argument: id, tool: enrolment_get, fact: seat code, statuses: [completed, ongoing]}
  twins:
    argument: {points: integer}
    tools:
      exam_mark_set: [exam mark, mark for the exam]
      essay_mark_set: [essay mark, mark for the essay]
      oral_mark_set: [oral mark, mark for the oral]
      project_mark_set: [project mark, mark for the project]
  act:
    tool: enrolment_move
    does: Move an enrolment to another weekly class.
    arguments: {slot: {fields: {weekday: [Monday, Tuesday, Thursday], starts: time}}}
    phrases: ["move {it} to the {weekday} class at {starts}", "switch {it} to {starts} every {weekday}"]
  plain: {tool: certificate_issue, does: Issue the certificate for an enrolment., phrases: ["issue the certificate for {it}", "award the certificate on {it}", "produce the certificate for {it}"]}
  text: {tool: feedback_add, argument: feedback, noun: feedback}
  part: {noun: locker, id: "^###^", argument: id, tool: locker_release, does: Release a locker., phrases: ["release {it}", "free up {it}"]}
  unfit: ["order the textbooks for {it}", "send me a recording of the last class in {it}"]

rentals:
  app: a letting agency
  owner: {noun: tenant, tool: queryTenant, argument: name, link: cosigner, fact: account number}
  item: {noun: lease, id: "#######", argument: leaseNumber, tool: queryLease, fact: alarm code, statuses: [expired, active]}
  twins:
    argument: {euros: decimal}
    tools:
      updateRent: [monthly rent, rent per month]
      updateDeposit: [deposit, security deposit]
      updateServiceCharge: [service charge, charge for services]
  act:
    tool: bookRepair
    does: Book a repair visit for a lease.
    arguments: {trade: [plumber, electrician, locksmith], visitDate: date, useSpareKey: {when_true: using our spare key, when_false: without our spare key}}
    phrases: ["send the {trade} to {it} on {visitDate}", "book the {trade} for {it} on {visitDate}, {useSpareKey}"]
  plain: {tool: archiveLease, does: Archive a lease., phrases: ["archive {it}", "move {it} to the archive", "file {it} away in the archive"]}
  text: {tool: addClause, argument: wording, noun: clause}
  part: {noun: meter, id: "M-^^####", argument: meterNumber, tool: requestMeterReading, does: Request a reading of a meter., phrases: ["request a reading of {it}", "have {it} read"]}
  unfit: ["make a floor plan for {it}", "advertise the flat in {it} online"]
