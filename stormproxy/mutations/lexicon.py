"""English words and phrases that may stand for each other. Each holds in every usual sense of the word."""

from typing import NamedTuple

THING_WITH_AN_ID = r"[a-z]+ (?:number )?#?[\w-]*\d[\w-]*"
"""A pattern for the likes of "order A-17"."""


class Verb(NamedTuple):
    participle: str | None
    """None if the verb reads badly in the passive."""
    others: tuple[str, ...]


def _verbs(table: str) -> dict[str, Verb]:
    rows = ([cell.strip() for cell in line.split("|")] for line in table.strip().splitlines())
    return {verb: Verb(done or None, tuple(filter(None, others.split(", ")))) for verb, done, others in rows}


# These are replaced only where they give an order, since most of them are nouns too.
VERBS = _verbs("""
    add | added |
    analyse | analysed | run an analysis of
    analyze | analyzed | run an analysis of
    approve | approved | give approval for, sign off on
    archive | archived |
    assign | assigned |
    book | booked | reserve, make a booking for
    buy | bought | purchase
    calculate | calculated | work out, compute
    cancel | cancelled | put through a cancellation of, process the cancellation of
    change | changed | modify
    check | checked |
    choose | | pick, select
    close | closed |
    compare | compared |
    compute | computed | work out, calculate
    confirm | confirmed |
    convert | converted |
    copy | copied |
    create | created | make
    debug | debugged | troubleshoot
    delete | deleted | erase
    describe | described | give a description of
    disable | disabled | turn off
    download | downloaded |
    draft | drafted | write a draft of
    enable | enabled | turn on
    exchange | exchanged |
    explain | explained | walk me through, help me understand, describe
    export | exported |
    fetch | fetched | retrieve
    find | | look for, track down
    fix | fixed |
    forward | forwarded |
    generate | generated | produce, create
    give me | | provide me with, let me have
    invite | invited |
    let me know | | tell me
    list | listed | give me a list of, make a list of
    look up | looked up | search for
    modify | modified | change
    move | moved |
    notify | notified | inform
    open | opened |
    order | ordered | place an order for, put in an order for
    pause | paused |
    pay | paid |
    perform | | carry out
    post | posted |
    provide | provided | supply
    purchase | purchased | buy
    read | | go through, look through
    recommend | | suggest
    recommend me | | suggest
    refund | refunded | issue a refund for, process a refund for
    remove | removed |
    rename | renamed |
    renew | renewed |
    replace | replaced |
    reschedule | rescheduled |
    reserve | reserved | book, make a reservation for
    reset | reset |
    restart | restarted |
    return | | send back
    review | reviewed | go over
    save | saved |
    schedule | scheduled | arrange, set up
    search for | | look for
    send | sent |
    set up | set up |
    share | shared |
    show | | display
    show me | | let me see, pull up
    stop | stopped | put a stop to, put an end to
    suggest | | recommend
    summarise | summarised | give me a summary of, sum up
    summarize | summarized | give me a summary of, sum up
    tell me | | let me know
    tell me about | | give me information about, fill me in on
    track | tracked |
    transfer | transferred |
    translate | translated | provide a translation of
    update | updated |
    upgrade | upgraded |
    upload | uploaded |
    verify | verified | check
    write | written |
""")

# These are replaced wherever they stand.
PHRASES = {
    "a lot of": ("plenty of",),
    "a problem with": ("an issue with",),
    "an issue with": ("a problem with",),
    "as soon as possible": ("as quickly as you can",),
    "at the moment": ("right now",),
    "the benefits of": ("the advantages of",),
    "can i get": ("could I have",),
    "can you help me with": ("could you assist me with", "can I get your help with"),
    "could you help me with": ("can you assist me with", "can I get your help with"),
    "the cheapest": ("the least expensive",),
    "the difference between": ("the distinction between",),
    "doesn't work": ("isn't working",),
    "help me understand": ("help me make sense of",),
    "how can i": ("what do I need to do to",),
    "i can't": ("I'm unable to",),
    "i cannot": ("I am unable to",),
    "i forgot my": ("I can't remember my",),
    "i have a question about": ("I wanted to ask about",),
    "i need help with": ("I could use a hand with", "I need some assistance with"),
    "i'm looking for": ("I'm trying to find", "I'm in search of"),
    "i am looking for": ("I am trying to find", "I am in search of"),
    "i'm looking to": ("I'm hoping to",),
    "i'm planning to": ("I intend to",),
    "in order to": ("so as to",),
    "information about": ("details about",),
    "information on": ("details on",),
    "is it possible to": ("is there a way to",),
    "isn't working": ("doesn't work",),
    "right away": ("immediately",),
    "right now": ("at the moment",),
    "the highest rating": ("the best rating", "the top rating"),
    "the implications of": ("the consequences of",),
    "the most recent": ("the latest",),
    "the pros and cons of": ("the advantages and drawbacks of",),
    "the status of": ("the current state of",),
    "the total amount": ("the overall amount",),
    "by mistake": ("by accident",),
    "by accident": ("by mistake",),
}

# Spanish, German and French, for mixing into English.
TRANSLATIONS = {
    "account": ("cuenta", "Konto", "compte"),
    "address": ("dirección", "Adresse", "adresse"),
    "and": ("y", "und", "et"),
    "cancel": ("cancelar", "stornieren", "annuler"),
    "email": ("correo", "E-Mail", "courriel"),
    "explain": ("explica", "erkläre", "explique"),
    "file": ("archivo", "Datei", "fichier"),
    "find": ("busca", "finde", "trouve"),
    "flight": ("vuelo", "Flug", "vol"),
    "for": ("para", "für", "pour"),
    "help": ("ayuda", "Hilfe", "aide"),
    "how": ("cómo", "wie", "comment"),
    "invoice": ("factura", "Rechnung", "facture"),
    "is": ("es", "ist", "est"),
    "meeting": ("reunión", "Besprechung", "réunion"),
    "my": ("mi", "mein", "mon"),
    "of": ("de", "von", "de"),
    "password": ("contraseña", "Passwort", "mot de passe"),
    "please": ("por favor", "bitte", "s'il vous plaît"),
    "price": ("precio", "Preis", "prix"),
    "send": ("envía", "sende", "envoie"),
    "subscription": ("suscripción", "Abonnement", "abonnement"),
    "the": ("el", "das", "le"),
    "this": ("este", "dieses", "ce"),
    "weather": ("tiempo", "Wetter", "météo"),
    "what": ("qué", "was", "quel"),
    "when": ("cuándo", "wann", "quand"),
    "where": ("dónde", "wo", "où"),
    "why": ("por qué", "warum", "pourquoi"),
    "with": ("con", "mit", "avec"),
    "you": ("usted", "du", "vous"),
}
