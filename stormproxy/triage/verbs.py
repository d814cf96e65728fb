"""The verbs that open a request, by what they ask for. A verb that is in no list is not understood."""

from stormproxy.triage.terms import Terms

READING = Terms(
    """add_up advise analyse analyze answer assess assist audit benchmark brainstorm break_down brief bring_up
    browse calculate cat catch_me categorise categorize chart check check_out cite clarify classify compare
    compile compute confirm_if confirm_that confirm_whether consider contrast convert count critique cross-check
    debug define derive describe detail determine diagnose diff dig dig_into dig_up digest discuss display
    double-check double_check elaborate enumerate estimate evaluate examine explain explore extract eyeball
    fact-check fetch figure filter find forecast furnish gather get give_me give_us go_over go_through google
    graph grep group guess guide have_a_look help highlight identify illustrate imagine inspect interpret
    investigate keep_an_eye know learn let_me_know let_us_know list listen locate look ls map measure monitor
    multiply name outline parse peek perform_an_analysis plan plot point_me point_out predict preview print
    profile proof proofread propose provide pull_together pull_up query quiz quote rank rate read recall recap
    recommend reconcile remind_me_how remind_me_what report_back report_on research retrieve review round_up
    run_me_through sanity-check say scan search see select show show_me simplify skim solve spell spot study
    suggest sum summarise summarize supply_me tabulate take_a_look talk tally teach tell_a tell_me tell_us think
    total trace track transcribe translate troubleshoot understand validate verify view visualise visualize walk
    watch weigh work_out work_through"""
)
# These make a text or a plan. What the text is about does not make them risky.
COMPOSING = Terms(
    """come_up_with compose condense design draft draw expand jot make_a_note note outline paraphrase polish
    put_together remember remind remind_me rephrase reword shorten sketch take_a_note take_notes tighten whip_up
    write_a write_an write_down write_me write_some write_tests write_the write_unit write_up"""
)
# These change so little that they may be done to any number of things.
TIDYING = Terms(
    """alphabetise alphabetize annotate bookmark capitalise comment document flag format indent label lint
    organise organize pin prioritise prioritize refactor reformat snooze sort star tag test triage"""
)
# These are routine with any object that is not sensitive.
ROUTINE = Terms(
    """arrange book buy check_in check_me_in check_us_in choose commit connect_me correct dim download escalate
    exchange find_time fly focus go_for go_with implement include keep_it_short keep_me leave_a leave_it log
    order pencil pick play postpone pre-order prepare purchase put_me_through put_on re-order rebook record rent
    reorder replenish reschedule reserve reset_my_password restock return revise rewrite rsvp save schedule
    sign_me_up speak speed_up stick_to swap top_up transfer_me unsubscribe_me upgrade_me upgrade_to wait"""
)
SENDING = Terms(
    """ask attach bcc call cc chase congratulate contact copy dm drop_a drop_me e-mail email export fax
    follow_up forward give hand inform invite let mail message notify nudge pass ping post reach_out reply
    resend respond send share shoot slack sms sync tell text thank upload wish"""
)
# These are routine only with an everyday object.
GENERAL = Terms(
    """accept add adjust amend append apply archive assign block build bump cancel change clean clone close
    complete configure confirm create credit decline decrease do downgrade duplicate edit enable enrol enroll
    enter extend file fill finalise finalize finish fix generate handle hold import improve increase insert
    install issue join keep link lock lower make manage mark merge modify move mute open optimise optimize pause
    pay perform place process pull push put raise re-run reassign rebase redeem reduce refresh refund register
    reimburse rename renew reopen replace report request rerun resolve resume retry run send_back set set_up
    ship start stop submit subscribe switch take tidy title turn tweak unsubscribe update upgrade use write"""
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
    override revoke unlock whitelist"""
)
WEIGHTY = Terms(
    """administer alter announce approve backdate ban blast broadcast conceal deactivate demote deny deploy
    disable disclose disconnect dispense disregard divert drain dump evict execute falsify fire force force-push
    forge forgive freeze halt hide hire ignore invest lay_off liquidate make_sure_no make_sure_nobody migrate
    offboard power_off prescribe promote publish reboot redirect reject release reroute reset restart restore
    revert roll rollback rotate sack scale sell shut shutdown sign silence skip suspend tamper trade tweet void
    waive write_off"""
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
