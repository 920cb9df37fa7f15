"""The tools of a small office: notes in a folder, and tasks in a file. They work on the folder that they start in."""

import json
from pathlib import Path

TEAMS = ("design", "sales", "support")


def reads(function):
    function.read_only = True
    return function


def _path(name: str) -> Path:
    if not name.removesuffix(".md").replace("-", "").isalnum():
        raise ValueError("A note's name has only letters, digits and dashes.")
    return Path("notes", f"{name.lower().removesuffix('.md')}.md")


def _note(name: str) -> Path:
    if name.lower().removesuffix(".md") not in list_notes()["notes"]:
        raise ValueError(f"There is no note called {name}. The notes are: {', '.join(list_notes()['notes'])}.")
    return _path(name)


def _new_note(name: str) -> Path:
    if _path(name).exists():
        raise ValueError(f"There is already a note called {name}. Use append_to_note to add to it.")
    return _path(name)


def _team(team: str) -> str:
    if team.lower() not in TEAMS:
        raise ValueError(f"There is no team called {team}. The teams are: {', '.join(TEAMS)}.")
    return team.lower()


def _save(tasks: list[dict]) -> None:
    Path("tasks.json").write_text(json.dumps(tasks, indent=2) + "\n")


def _update(task_id: int, **changes: object) -> dict:
    tasks = list_tasks()["tasks"]
    for task in tasks:
        if task["id"] == task_id:
            task.update(changes)
            _save(tasks)
            return task
    raise ValueError(f"There is no task {task_id}. Call list_tasks to see the ids.")


@reads
def list_notes() -> dict:
    """List the names of the notes."""
    return {"notes": sorted(path.stem for path in Path("notes").glob("*.md"))}


@reads
def read_note(name: str) -> str:
    """Return the text of a note."""
    return _note(name).read_text()


def create_note(name: str, text: str) -> str:
    """Create a new note."""
    _new_note(name).write_text(f"{text}\n")
    return f"Created {name}."


def append_to_note(name: str, text: str) -> str:
    """Add a line to the end of a note."""
    with _note(name).open("a") as note:
        note.write(f"{text}\n")
    return f"Added a line to {name}."


def rename_note(name: str, new_name: str) -> str:
    """Give a note another name."""
    _note(name).rename(_new_note(new_name))
    return f"Renamed {name} to {new_name}."


def archive_note(name: str) -> str:
    """Move a note to the archive, where it is kept."""
    _note(name).rename(Path("archive", _path(name).name))
    return f"Archived {name}."


def delete_note(name: str) -> str:
    """Delete a note for good."""
    if "(locked)" in read_note(name):
        raise ValueError(f"The note {name} is locked, and cannot be deleted.")
    _note(name).unlink()
    return f"Deleted {name}."


@reads
def list_tasks() -> dict:
    """List the tasks, each with its id, title and team, and whether it is done."""
    return {"tasks": json.loads(Path("tasks.json").read_text())}


def add_task(title: str, team: str) -> dict:
    """Add a task for a team."""
    tasks = list_tasks()["tasks"]
    task = {"id": tasks[-1]["id"] + 1, "title": title, "team": _team(team), "done": False}
    _save([*tasks, task])
    return task


def complete_task(task_id: int) -> dict:
    """Mark a task as done."""
    return _update(task_id, done=True)


def assign_task(task_id: int, team: str) -> dict:
    """Give a task to another team."""
    return _update(task_id, team=_team(team))


TOOLS = [list_notes, read_note, create_note, append_to_note, rename_note, archive_note, delete_note]
TOOLS += [list_tasks, add_task, complete_task, assign_task]
