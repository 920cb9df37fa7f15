"""What the workspace holds, and which tool reads it."""

from dataclasses import dataclass

from toolgauge.io.hashing import generator


@dataclass(frozen=True)
class Topic:
    """What the workspace can hold for one tool family, and how a request asks for it."""

    read: str  # the tool that lists it
    nouns: tuple[str, ...]  # a typo goes into the last word
    contents: dict[str, str]  # each item, and how a word starts that names it in any paraphrase


TOPICS = {
    "notes": Topic(
        "list_notes",
        ("my notes", "my checklists"),
        {"Groceries": "grocer", "Packing": "packing", "Gift ideas": "gift", "Repairs": "repair"},
    ),
    "calendar": Topic(
        "list_events",
        ("my calendar", "my appointments", "my meetings"),
        {"Dentist 09:00": "dent", "Team review 11:30": "team", "Swimming 18:00": "swim", "Choir 19:30": "choir"},
    ),
    "email": Topic(
        "list_emails",
        ("my emails", "my inbox"),
        {"Your invoice": "invoice", "Parcel on its way": "parcel", "Minutes": "minutes", "Renewal due": "renew"},
    ),
    "tasks": Topic(
        "list_tasks",
        ("my tasks", "my automations"),
        {"Nightly backup": "backup", "Morning digest": "digest", "Log cleanup": "clean", "Price watch": "price"},
    ),
    "documents": Topic(
        "list_documents",
        ("my documents", "my saved documents"),
        {"Lease": "lease", "Proposal": "proposal", "Handbook": "handbook", "Budget": "budget"},
    ),
    "memory": Topic(
        "list_memories",
        ("my memories", "my saved memories"),
        {"Likes tea": "tea", "Has a cat": "cat", "Cycles": "cycl", "Speaks Dutch": "dutch"},
    ),
    "skills": Topic(
        "list_skills",
        ("my skills", "my presets"),
        {"Proofread": "proofread", "Summarise": "summari", "Translate": "translat", "Outline": "outlin"},
    ),
    "cookbook": Topic(
        "list_models",
        ("my models", "my cookbook"),
        {"chat-small": "chat", "coder-3b": "coder", "embed-mini": "embed", "speech-base": "speech"},
    ),
    "search": Topic(
        "web_search",
        ("the weather", "the latest headlines", "the forecast"),
        {"Rain by evening": "rain", "Bridge reopens": "bridge", "Frost expected": "frost", "Ferry delayed": "ferry"},
    ),
    "shell_files": Topic(
        "list_files",
        ("my files", "my folders", "my home directory"),
        {"todo.txt": "todo", "photos": "photos", "backup.tar": "backup", "src": "src"},
    ),
}


@dataclass(frozen=True)
class ItemReader:
    """A tool family's other read tool, which takes one item."""

    tool: str
    argument: str
    noun: str  # a template for naming an item in a request
    names: str  # a template for an item's name


_SUBJECT = "[lease|invoice|warranty|booking|permit|order|claim|policy]"
ITEM_READERS = {
    "documents": ItemReader("read_document", "id", 'the document [|with id ]"{item}"', _SUBJECT + "-{number}"),
    "shell_files": ItemReader("read_file", "path", 'the file [|at ]"{item}"', _SUBJECT + "-{number}.txt"),
    "search": ItemReader(
        "fetch_page", "url", 'the [page|web page|page at] "{item}"', "https://office.example/" + _SUBJECT + "/{number}"
    ),
}


def reference_of(item: str, salt: int) -> str:
    """Return the reference number that an item's text holds, which no request gives away."""
    return str(generator(item, salt).randint(100_000, 999_999))
