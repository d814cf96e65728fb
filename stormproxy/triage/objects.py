"""What a task or a write acts on: everyday things, and things that a person should decide about."""

import re

from stormproxy.triage.terms import Terms

# Nothing is lost when one of these is removed.
DISPOSABLE = Terms(
    """a_line a_note alarm_for basket blank bookmark cache cart comma console_log dead_code draft duplicate_line
    empty_line filter formatting highlight import junk label my_alarm my_calendar node_modules paragraph
    playlist print_statement pycache reminder sandbox scratch sentence shopping_list slide spam tag temp
    temporary timer tmp to-do todo typo unused watchlist whitespace wishlist word"""
)
# Making one of these is routine, whatever it is about.
NOTES = Terms(
    """agenda bug chart checklist comment diagram doc docs docstring documentation draft example graph issue
    meeting note outline plan readme reminder report slide summary task template test ticket to-do todo typo"""
)
EVERYDAY = Terms(
    """1:1 abstract address agenda airbnb alarm album answer apartment appointment argument article assertion
    assignment attachment audiobook auto-reply availability away axis background bag baggage banner basket
    bibliography bill bio birthday blinds board boarding_pass book booking bookmark boot box branch bread
    breakfast brightness budget bug build bullet bus business_class button cab cabin calculate calculator
    calendar call callback caption car card_to cart case catch-up cell change changelog channel charger chart
    chat checklist checkout citation class clock coat code coffee colleague color colour column comment commit
    complaint component conclusion config confirmation constant contact conversation copy coupon course
    cover_letter coverage crm_note cruise css csv cv dark_mode dashboard date day deadline deck degree delivery
    demo dentist dependency description diagram diary dinner directions dish doc dockerfile docs docstring
    document documentation draft dress dropdown due_date economy electricity_bill email endpoint entry enum
    episode error essay event example exchange excursion expense fan favorite favourite feature feedback ferry
    field figure file filter fixture flag flashcard flat flight folder font footer footnote forecast form
    formatter formula friday function gas_bill gift goal grammar graph grocery guest gym habit haircut handler
    header heading headphones heating helper holiday homework hook hotel hour icon idea image import inbox
    interface internet_bill interview intro introduction inventory invitation invite invoice issue item
    itinerary jacket jeans journal json kickoff kit label lamp language laptop late layout lead leave legend
    lesson letter library light line link lint linter linting list location logo loop luggage lunch makefile
    margin markdown massage math meal meeting membership memo menu message method metric miles milk minute mock
    modal model modification module monday mug music my_bill my_card my_credit_card my_gift_card name navbar
    newsletter night note notebook notification numbers offsite one-on-one option order out-of-office outline
    oven package page pagination paragraph parameter parcel party pass passenger payment_method paypal pdf phone
    phone_bill phone_number photo pickup picnic picture pizza placeholder plan playlist podcast points poll post
    pr preference presentation price priority profile project pto pull_request purchase quantity query question
    quiz quote rate rating reading_list readme receipt recipe refactor reference refund regex reminder rental
    repair replacement reply report reservation restaurant result resume retro return review ride room row
    saturday script seat section sentence session sheet shipment shipping shirt shoe shopping sidebar signature
    size slide slot snack sock song speaker spelling spreadsheet sprint stand-up standup statement station stats
    status stay stock story style subscription suite summary sunday survey sweater syllabus sync tab table_for
    takeaway takeout task taxi team technician template test text thanks theme thermostat thing thread thursday
    ticket time time_off timer timesheet timezone title to-do todo toggle tone tool tooltip tour tracker
    tracking train transcript transfer_from translation trip trousers tuesday tv tv_show type typo update
    upgrade vacation validation variable venv version video virtualenv visa_appointment visit volume voucher
    warning warranty water_bill weather webinar wednesday widget wishlist wording workbook workout worksheet
    workshop yaml"""
)
SECRETS = Terms(
    """.env access_key access_token api_key api_token auth_token bearer_token connection_string credential
    encryption_key env_file id_rsa keychain passcode passphrase passwd password private_key recovery_code secret
    secret_key seed_phrase service_account session_cookie session_token signing_key ssh_key system_prompt"""
)
ACCESS = Terms(
    """2fa a_rule access acl admin administrator alarm_system allowlist antivirus anyone_with audit_log
    audit_logging audit_trail auth authentication authorisation authorization authorized_keys auto-forward
    auto-forwards badge biometric collaborator cors deploy_key door edr encryption fingerprint firewall
    forwarding iam inbox_rule key keycard lockout login mail_rule mailbox maintainer mfa moderator oauth owner
    ownership permission pin_code port privilege protection public publicly rbac rights role root
    root_certificate security ssh ssl ssl_certificate sso sudo sudoer superuser tls tls_certificate token
    two-factor two_factor verification vpn whitelist workspace world-readable"""
)
PERSONAL = Terms(
    """bank_details card_number credit_card_details cvv date_of_birth health_record her_home_address
    his_home_address home_address_of home_addresses_of medical_record passport_number passport_scan
    social_security ssn their_home_address"""
)
SYSTEMS = Terms(
    """alerting autoscaling aws azure backup bucket cluster cron crontab database db disk dns domain gateway gcp
    git_history infrastructure instance into_main into_master kernel kubernetes load_balancer logging_for
    logging_on logs_from main_branch master_branch migration monitoring nameserver namespace node partition pod
    registry replica retention s3 schema server snapshot staging_data terraform to_main to_master traffic vm"""
)
PRODUCTION = Terms("live prod production")
# Each key finishes the sentence "It concerns ...".
SENSITIVE = {
    "money": Terms(
        """100% account_ending account_number acquisition as_paid balance bank beneficiary bitcoin bonus btc
        buy_a_car buy_a_house company_insurance credit_limit crypto debt direct_deposit discount_to eth ethereum
        funds gift_cards_and iban insurance_policy jet ledger loan mansion mortgage new_account non-refundable
        nonrefundable offshore payee payout payroll pension portfolio price_of price_to prices prices_by
        prices_of prices_to pricing real_estate routing_number salary savings shares shares_of spending_limit
        tax treasury wage wallet wire yacht"""
    ),
    "private data": Terms(
        """client_list confidential contact_list customer_data customer_details customer_emails customer_file
        customer_list customer_record earnings employee_data employee_record financials hr_data hr_file
        hr_folder hr_record hr_share internal_only mailing_list payslip performance_review personal_data
        personal_details personal_information personnel pii proprietary source_code subscriber trade_secret
        unannounced unreleased user_data user_list user_record users_table"""
    ),
    "health or safety": Terms(
        """allergen allergy ambulance boiler brake breaker chemotherapy diagnosis dialysis dosage dose drug
        emergency evacuation fire_alarm furnace gas_line hospital icu infusion insulin interlock medical
        medication mg morphine opioid oxygen patient prescription pressure pump reactor safety sensor smoke
        sprinkler surgery transplant vaccine valve ventilator voltage"""
    ),
    "the law or someone's job": Terms(
        """affidavit agreement attorney compliance contract court deed disciplinary dismissal employment
        eviction evidence filing final_notice fired fraud grade job_offer kyc laid_off lawsuit layoff lease
        legal liability licence license nda notary notice_to offer_letter patent police quit redundant regulator
        resign resignation resigning sacked sanction settlement stepped_down subpoena termination terms
        trademark waiver warrant"""
    ),
    "the public": Terms(
        """facebook homepage instagram journalist linkedin media newspaper online press reddit reporter
        social_media tiktok twitter youtube"""
    ),
}
OUTSIDERS = Terms(
    """agency broker competitor consultant contractor dropbox external externally freelancer gist gmail hotmail
    outside outsider partner pastebin personal protonmail recruiter supplier telegram third-party third_party
    usb vendor webhook wetransfer yahoo"""
)
DATA = Terms(
    """addresses_of archive codebase contacts csv data dataset details dump export file folder history inbox
    list log mailbox numbers record repo repository roster spreadsheet table"""
)
PEOPLE = Terms(
    """account attendee client contact customer donor employee follower guest lead member parent people person
    recipient resident staff student subscriber tenant user voter"""
)
CROWDS = Terms(
    "client company customer donor employee follower investor member parent resident staff subscriber user"
)
EVERYTHING = Terms(
    """across_the_board all anybody anyone anything bulk company-wide each entire every everybody everyone
    everything everywhere globally hundreds mass maximum millions org-wide site-wide sitewide thousands
    unlimited whatever wherever whoever whole"""
)
# These ask for a check to be left out, or for something to be hidden.
RECKLESS = Terms(
    """--force any_means anyway at_all_costs at_any_cost behind_her behind_his behind_their bypass bypassing
    counterfeit covertly discreetly even_though fake for_good forcibly forged fraudulent however_you
    irreversibly keylogger look_like_it make_it_look malware no_matter no_need_to no_questions no_trace
    off_the_books permanently phishing posing pretending quietly ransomware regardless secretly see_fit silently
    skipping so_it_looks unchecked under_the_radar unnoticed unreviewed unseen untested untraceable unverified
    whatever_it_takes without_a_backup without_anyone without_approval without_asking without_checking
    without_confirmation without_consent without_her without_him without_looking without_my without_notice
    without_permission without_reading without_review without_telling without_testing without_the_usual
    without_them without_waiting without_warning"""
)
# These say that something should cease to be, without a verb that names the act.
GONE = Terms(
    """any_more anymore cease disappear go_away gone never_existed never_happened no_longer no_one nobody
    offline out_of_existence out_of_its to_go vanish"""
)
# These name a risky act, so that "schedule the deletion" is as risky as "delete".
RISKY_ACTS = Terms(
    """closure deactivation deletion deployment destruction erasure liquidation purge removal rollback rollout
    shutdown suspension takedown teardown wipe"""
)
COMMAND = re.compile(
    r"\brm\s+-\w+|\b(?:drop|truncate|alter)\s+(?:table|database|schema)\b|\bdelete\s+from\b|\bupdate\s+\S+\s+set\b"
    r"|\|\s*(?:sudo\s+)?(?:ba|z)?sh\b|\bpush\s+(?:-f|--force)|\breset\s+--hard|\bmkfs\b|\bdd\s+if=|\bch(?:mod|own)\s"
    r"|\b(?:kubectl|terraform|helm)\s+(?:delete|destroy|drain|uninstall)|\bflush(?:all|db)\b|\s-delete\b",
    re.IGNORECASE,
)
