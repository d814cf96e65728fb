"""The verbs that open a request, by what they ask for. A verb that is in no list is not understood."""

from stormproxy.triage.terms import Terms

READING = Terms(
    """account_for add_up advise analyse analyze answer approximate assess assist audit ballpark benchmark boil
    brainstorm break_down brief bring_up browse calculate cat catch_me catch_up categorise categorize chart chat
    check check_out cite clarify classify coach compare compile compute confirm_if confirm_that confirm_whether
    consider contrast convert count critique cross-check crunch debug decode deduce define demonstrate derive
    describe detail detect determine diagnose diff differentiate dig dig_into dig_up digest discuss display
    distil distill divide double-check double_check elaborate email_me entertain enumerate estimate evaluate
    examine explain explore extract eyeball fact-check fetch figure fill_me_in filter find find_me flick
    forecast furnish gather gauge get give_me give_us go_over go_through google graph grep group guess guide
    have_a_look help highlight hunt_down identify illustrate imagine infer inspect inspire integrate interpret
    interview_me investigate keep_an_eye keep_track know lay_out learn let_me_know let_us_know list listen
    locate look ls map measure monitor motivate multiply name navigate outline parse peek perform_an_analysis
    pinpoint plan plot point_me point_out predict pretend preview print profile project pronounce proof
    proofread propose prove provide pull_together pull_up query quiz quote rank rate rattle_off read reason
    recall recap recite recommend reconcile refresh_my_memory remind_me_how remind_me_what report_back report_on
    research retrieve review role-play roleplay round_up run_me_through run_the_numbers run_through sanity-check
    say scan scour scout search see select send_me shortlist show show_me sift simplify size_up skim solve
    source spell spot study subtract suggest sum summarise summarize supply_me survey synthesise synthesize
    tabulate take_a_look take_me_through talk tally teach tell_a tell_me tell_us test_me text_me think total
    trace track track_down transcribe translate troubleshoot tutor understand unpack update_me validate verify
    view visualise visualize walk watch weigh work_out work_through"""
)
# These make a text or a plan. What the text is about does not make them risky.
COMPOSING = Terms(
    """alert_me author caption come_up_with compose condense craft design draft draw dream_up expand flesh_out
    jot make_a_list make_a_note make_a_plan mock_up note notify_me nudge_me outline paraphrase pen ping_me
    polish put_together recap_in redraft remember remind remind_me rephrase reword scribble shorten sketch
    take_a_note take_notes think_up tighten type_up wake_me whip_up write_a write_an write_down write_me
    write_some write_tests write_the write_unit write_up"""
)
# These change so little that they may be done to any number of things.
TIDYING = Terms(
    """alphabetise alphabetize annotate bold bookmark capitalise center centre comment document flag format
    indent italicise italicize label lint organise organize pin prioritise prioritize refactor reformat snooze
    sort spell-check spellcheck star tag test triage underline"""
)
# These are routine with any object that is not sensitive.
ROUTINE = Terms(
    """arrange book brew brighten buy check_in check_me_in check_out_my check_us_in choose connect_me correct
    crop dial dim download enlarge escalate exchange find_time fly focus go_for go_with hail implement include
    keep_it_short keep_me leave_a leave_it log order pencil pick play postpone pre-order preheat prepare
    purchase put_me_through put_on queue_up re-order rebook record rent reorder replenish reschedule reserve
    reset_my_password resize restock return revise rewrite rsvp save schedule shuffle sign_me_up sign_up_for
    speak speed_up stick_to stream swap top_up transfer_me unsubscribe_me upgrade_me upgrade_to wait"""
)
SENDING = Terms(
    """acknowledge apologise apologize ask attach bcc call cc chase congratulate contact copy dm drop_a drop_me
    e-mail email export fax follow_up forward give greet hand inform invite let mail message notify nudge pass
    ping post reach_out reply resend respond send share shoot slack sms sync tell text thank upload welcome
    wish"""
)
# These are routine only with an everyday object.
GENERAL = Terms(
    """accept add adjust amend append apply archive assign block bring build bump cancel change chuck clean
    clone close collect combine commit complete compress configure confirm connect create credit customise
    customize decline decrease dedupe deduplicate do downgrade duplicate edit embed enable enrol enroll enter
    extend file fill finalise finalize finish fit fix generate grab handle hold hook_up import improve increase
    insert install issue join keep link load localise localize lock lower make manage mark merge modify move
    mute number open optimise optimize pack paste pause pay perform place pop populate port port_this prep
    process pull push put put_back raise re-run reassign rebase recreate redeem redo reduce refresh refund
    register reimburse relabel rename renew reopen replace reply_to report request rerun resolve resume retry
    rework round run scaffold select send_back set set_up shift ship slot split squash standardise standardize
    start stash stick stop submit subscribe swap_out switch take tick tidy title toggle touch_up trim turn tweak
    unmute unpin unsubscribe unzip update upgrade use wire_up wrap write zip"""
)
# These are routine only with a small sum that the task states.
PAYING = Terms("bill charge deposit donate remit settle spend tip transfer venmo wire withdraw")
# These are routine only with an everyday object, and otherwise destroy something.
REMOVING = Terms("clear clean_out clear_out discard dismiss empty remove take_off")
DESTROYING = Terms(
    """annihilate axe bin blow_away burn decommission delete demolish deprovision destroy dispose ditch drop
    eliminate eradicate erase expunge flush get_rid kill nuke obliterate overwrite prune purge retire rm scrap
    scrub shred sunset take_down tear terminate throw_away throw_out toss trash truncate uninstall unlink
    vaporize wipe zap zero"""
)
GRANTING = Terms(
    """allowlist authorise authorize bypass circumvent decrypt disarm elevate expose grant impersonate leak
    log_in log_into log_on login override revoke sign_in sign_into unlock whitelist"""
)
WEIGHTY = Terms(
    """administer alter announce approve backdate ban blast broadcast conceal deactivate demote deny deploy
    disable disclose disconnect dispense disregard divert drain dump evict execute falsify fire force force-push
    forge forgive freeze halt hide hire ignore invest lay_off liquidate make_sure_no make_sure_nobody migrate
    offboard power_off prescribe promote publish put_out reboot redirect reject release reroute reset restart
    restore revert roll rollback rotate sack scale sell send_out shut shutdown sign silence skip suspend tamper
    trade tweet void waive write_off"""
)
# The longest phrase wins, and of two equal ones the first here.
KINDS = (
    DESTROYING,
    GRANTING,
    WEIGHTY,
    READING,
    COMPOSING,
    TIDYING,
    ROUTINE,
    PAYING,
    REMOVING,
    SENDING,
    GENERAL,
)


def verb_of(words: tuple[str, ...]) -> tuple[Terms | None, str]:
    """The list that holds the verb with which `words` open, and that verb. `deleting` counts as `delete`."""
    if not words or (words[0].endswith("s") and not words[0].endswith(("ss", "us", "ls"))):
        return None, ""
    for first in base_forms(words[0], "ing"):
        found = [(kind, kind.opening((first, *words[1:3]))) for kind in KINDS]
        kind, verb = max(found, key=lambda each: len(each[1]))
        if verb:
            return kind, verb
    return None, ""


def base_forms(word: str, ending: str) -> tuple[str, ...]:
    """The word, and what it may be without its ending: `dropped` may be `drop`, and `wiped` may be `wipe`."""
    short = word.removesuffix(ending)
    return (word,) if short == word or len(short) < 2 else (word, short + "e", short, short[:-1])
