"""The process in which paquo opens a QuPath project. Importing this module starts Java.

QuPath locks nothing, so a pathologist may save at any moment. Their work is safe because each file
is read just before it is changed, and is replaced in one step, only if it is still the one read.
"""

import os
import sys
import threading
from pathlib import Path
from typing import Any

import msgspec
from jpype import JClass, JException
from paquo.classes import QuPathPathClass
from paquo.java import URI, File, LogManager
from paquo.projects import QuPathProject

from mdss.errors import MdssError
from mdss.files import replacing
from mdss.qupath.scripts import SCRIPTS
from mdss.qupath.tasks import Outcome, Request, Task, data_stamp

# The last bytes of every complete data file. QuPath loops forever on a file cut short.
DATA_END = b"EOF"


class ProjectEditor:
    def __init__(self, request: Request) -> None:
        self.request = request
        shell = JClass("groovy.lang.GroovyShell")()
        self.images, self.results, self.entries = (
            shell.evaluate(File(str(SCRIPTS / "lib" / f"{name}.groovy")))
            for name in ("Images", "Results", "Entries")
        )
        self.settings = self.images.readSettings(File(request.settings))

    def prepare(self) -> None:
        """Create the project, or tell it where its slides are now; offer it mdss's classes."""
        project = QuPathProject(self.request.project, mode="a")
        known = {path_class.id for path_class in project.path_classes}
        lacking = [
            QuPathPathClass(name, color)
            for name, color in self.request.colors.items()
            if name not in known
        ]
        for image in project.images:
            if uris := self.request.moved.get(image.entry_id):
                image.java_object.updateURIs({URI(old): URI(new) for old, new in uris.items()})
        if lacking:
            project.path_classes = [*project.path_classes, *lacking]
        if lacking or self.request.moved:
            project.save(images=False)

    def carry_out(self, task: Task) -> Outcome:
        try:
            ids = task.entries or [self.add_image(task)]
            project = QuPathProject(self.request.project, mode="r")
            entries = [image for image in project.images if image.entry_id in ids]
            return Outcome(task.name, self.visit(task, entries))
        except (JException, MdssError, OSError) as error:
            cause = error.getMessage() if isinstance(error, JException) else error
            return Outcome(task.name, error=str(cause or error).splitlines()[0])

    def add_image(self, task: Task) -> str:
        gson = JClass("qupath.lib.io.GsonTools").getInstance()
        image = gson.fromJson(msgspec.json.encode(task.image).decode(), JClass("java.util.Map"))
        image_data = self.images.open(image)
        project = QuPathProject(self.request.project, mode="r+")
        entry = self.entries.add(project.java_object, image_data, task.name)
        project.save(images=False)
        return str(entry.getID())

    def visit(self, task: Task, entries: list[Any]) -> dict[str, str]:
        stamps = {entry.entry_id: checked_stamp(data_file(entry)) for entry in entries}
        never_saved = not any(stamps.values())
        if never_saved and not task.image.layers:
            return stamps
        corrections = JClass("java.util.ArrayList")()
        for entry in entries:
            if task.image.layers:
                restore = never_saved and entry is entries[0]
                hierarchy = self.overlay(task, entry, stamps, restore=restore)
            else:
                hierarchy = self.entries.readObjects(entry.java_object, self.images)
            corrections.addAll(self.results.corrections(hierarchy, self.settings))
        self.export(task, corrections)
        return stamps

    def overlay(self, task: Task, entry: Any, stamps: dict[str, str], *, restore: bool) -> Any:
        """With `restore`, the image gets the corrections that were kept from an earlier project."""
        image_data = self.entries.read(entry.java_object, self.images)
        hierarchy = image_data.getHierarchy()
        if restore and task.corrections and Path(task.corrections).is_file():
            hierarchy.addObjects(self.results.read(File(task.corrections)))
        self.results.load(hierarchy, File(task.image.layers), self.settings)
        data = data_file(entry)
        with replacing(data) as partial:
            self.entries.write(image_data, File(str(partial)))
            if data_stamp(data) != stamps[entry.entry_id]:
                raise MdssError("it was saved in QuPath meanwhile; close it there and run again")
            stamps[entry.entry_id] = data_stamp(partial)
        return hierarchy

    def export(self, task: Task, corrections: Any) -> None:
        if task.corrections is None:
            if corrections:
                raise MdssError(
                    "QuPath shows it rotated, uncropped or at another size, so its annotations "
                    "do not fit mdss's pixels; remove it from the project or delete them"
                )
        elif corrections:
            with replacing(Path(task.corrections)) as partial:
                self.results.write(corrections, File(str(partial)))
        else:
            Path(task.corrections).unlink(missing_ok=True)


def data_file(entry: Any) -> Path:
    return Path(entry.entry_path, "data.qpdata")


def checked_stamp(data: Path) -> str:
    """QuPath saves by moving the old file to .bkp and writing a new one in its place."""
    stamp = data_stamp(data)
    if stamp:
        with data.open("rb") as file:
            file.seek(max(0, data.stat().st_size - len(DATA_END)))
            whole = file.read() == DATA_END
    else:
        whole = not data.with_name(f"{data.name}.bkp").exists()
    if not whole:
        raise MdssError(f"{data} is being saved or is damaged; open and save it in QuPath")
    return stamp


def halt_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main(request_file: Path) -> None:
    threading.Thread(target=halt_with_parent, daemon=True).start()
    LogManager.setWarn()  # paquo turns on QuPath's debug log
    request = msgspec.json.decode(request_file.read_bytes(), type=Request)
    editor = ProjectEditor(request)
    if request.colors:
        editor.prepare()
    outcomes = [editor.carry_out(task) for task in request.tasks]
    Path(request.outcomes).write_bytes(msgspec.json.encode(outcomes))
    os._exit(0)  # Java would wait for the idle threads of QuPath's readers


if __name__ == "__main__":
    main(Path(sys.argv[1]))
