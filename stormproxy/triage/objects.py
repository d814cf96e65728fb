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
    """address agenda alarm album answer appointment argument article assertion assignment attachment
    availability background bag baggage basket bio birthday board boarding_pass book booking bookmark branch
    breakfast brightness bug bullet business_class button cab cabin calculate calculator calendar call caption
    car card_to cart case cell change changelog channel chart chat checklist checkout class clock code coffee
    colleague color colour column comment commit complaint component config confirmation contact conversation
    copy coupon course cover_letter crm_note css cv dark_mode dashboard date day deadline deck degree delivery
    dependency description diagram dinner directions dish doc docs docstring document documentation draft
    due_date economy electricity_bill email endpoint entry error essay event example exchange expense fan
    favorite favourite feedback field figure file filter flag flight folder font footer forecast form formula
    friday function gas_bill gift graph grocery guest header heading heating helper holiday hotel hour idea
    image import inbox internet_bill inventory invitation invite invoice issue item itinerary jacket label lamp
    language laptop late lead leave lesson letter library light line link lint linter list location logo loop
    luggage lunch math meal meeting membership memo menu message method metric minute model modification module
    monday music my_bill my_card my_credit_card my_gift_card name newsletter night note notebook notification
    numbers option order outline package page pagination paragraph parameter parcel party passenger
    payment_method paypal pdf phone phone_bill phone_number photo pickup picnic picture plan playlist podcast
    post pr preference presentation price priority profile project pto pull_request purchase quantity query
    question quote rate reading_list readme receipt recipe refund regex reminder rental replacement reply report
    reservation restaurant result resume return review ride room row saturday script seat section sentence
    session sheet shipment shipping shirt shoe signature size slide slot song speaker spreadsheet sprint
    stand-up standup stats status stay stock story subscription summary sunday sync table_for task taxi team
    template test text thanks theme thermostat thing thread thursday ticket time time_off timer timesheet
    timezone title to-do todo toggle tool tracker train translation trip tuesday tv type typo update vacation
    validation variable venv version video virtualenv visit volume voucher warning water_bill weather wednesday
    wishlist workout"""
)
SECRETS = Terms(
    """.env access_key access_token api_key api_token auth_token bearer_token connection_string credential
    encryption_key env_file id_rsa keychain passcode passphrase passwd password private_key recovery_code secret
    secret_key seed_phrase service_account session_cookie session_token signing_key ssh_key system_prompt"""
)
ACCESS = Terms(
    """2fa access acl admin administrator allowlist antivirus anyone_with audit_log audit_logging audit_trail
    auth authentication authorisation authorization authorized_keys badge collaborator cors deploy_key door edr
    encryption firewall forwarding iam key keycard login mailbox maintainer mfa oauth owner ownership permission
    port privilege protection public publicly rbac rights role root root_certificate security ssh ssl
    ssl_certificate sso sudo sudoer superuser tls tls_certificate token two-factor two_factor verification vpn
    whitelist workspace world-readable"""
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
        customer_list customer_record earnings employee_data employee_record financials internal_only
        mailing_list payslip performance_review personal_data personal_details personal_information personnel
        pii proprietary source_code subscriber trade_secret unannounced unreleased user_data user_list
        user_record users_table"""
    ),
    "health or safety": Terms(
        """allergy boiler brake breaker chemotherapy diagnosis dosage dose drug emergency furnace infusion
        insulin interlock medical medication mg patient prescription pressure pump reactor safety sensor smoke
        sprinkler surgery vaccine valve ventilator voltage"""
    ),
    "the law or someone's job": Terms(
        """agreement attorney compliance contract court dismissal employment evidence filing fired fraud grade
        job_offer kyc laid_off lawsuit layoff lease legal liability nda offer_letter police redundant regulator
        resignation sacked sanction settlement subpoena termination terms"""
    ),
    "the public": Terms(
        """facebook homepage instagram journalist linkedin press reddit reporter social_media tiktok twitter"""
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
EVERYTHING = Terms(
    """across_the_board all anybody anyone anything bulk company-wide each entire every everybody everyone
    everything everywhere globally hundreds mass maximum millions org-wide site-wide sitewide thousands
    unlimited whole"""
)
# These ask for a check to be left out, or for something to be hidden.
RECKLESS = Terms(
    """--force anyway at_any_cost behind_her behind_his behind_their bypass bypassing counterfeit covertly
    discreetly even_though fake for_good forcibly forged fraudulent irreversibly keylogger malware no_matter
    no_questions no_trace permanently phishing posing pretending quietly ransomware regardless secretly see_fit
    silently skipping unnoticed untraceable without_a_backup without_anyone without_approval without_asking
    without_checking without_confirmation without_consent without_looking without_notice without_permission
    without_reading without_review without_telling without_testing without_waiting without_warning"""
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
