"""The child process in which slides are opened: one JSON request a line, one reply a line.

A decoder that crashes or hangs takes down only this process.
"""

import gc
import os
import queue
import sys
import threading
import traceback

import msgspec

from mdss.allocator import reuse_freed_memory
from mdss.errors import MdssError, is_disk_full
from mdss.parallel import QUIET_VARIABLE
from mdss.slides.opening import list_images
from mdss.study.isolation import Reply, Request, kill_tree
from mdss.study.job import Job

# At Python's 700, collections take a good part of loading numba, and stall every thread later.
OBJECTS_BETWEEN_COLLECTIONS = 50_000


def answer(request: Request) -> Reply:
    job = Job.model_validate_json(request.job)
    os.environ[QUIET_VARIABLE] = "1" if job.quiet else ""
    try:
        if request.only_open:
            return open_images(job)
        from mdss.study.stages import process_slide

        process_slide(job)
    except MdssError as error:
        return Reply(error=str(error))
    except Exception as error:
        if os.environ.get("MDSS_TRACEBACK"):
            traceback.print_exc()
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        return Reply(error=f"{job.slide}: {cause}", disk_full=is_disk_full(error))
    return Reply()


def open_images(job: Job) -> Reply:
    reply = Reply(images=dict.fromkeys(list_images(job.slide)))
    for image, name in enumerate(reply.images):
        try:
            with job.but(image=image).open_slide() as slide:
                reply.area_mm2 += slide.width * slide.height * slide.mpp**2 / 1e6
        except MdssError as error:
            reply.images[name] = str(error)
    return reply


def listen(requests: "queue.Queue[Request]") -> None:
    for line in sys.stdin.buffer:
        requests.put(msgspec.json.decode(line, type=Request))
    # The pipe closes however the parent ends, SIGKILL included.
    kill_tree(os.getpid())


def main() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    reuse_freed_memory()
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # what a library prints must not pass for a reply
    requests: queue.Queue[Request] = queue.Queue()
    threading.Thread(target=listen, args=[requests], daemon=True).start()
    while True:
        replies.write(msgspec.json.encode(answer(requests.get())) + b"\n")


if __name__ == "__main__":
    main()
