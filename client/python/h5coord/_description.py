"""What tells an operator, in the status, whose process this is."""

import os
import pwd
import sys

_MAX_LENGTH = 120


def describe_process() -> dict[str, str]:
    """The command is given without its arguments, which may hold secrets."""
    try:
        user = pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        # Containers run users that have no entry.
        user = str(os.geteuid())
    fields = {
        "user": user,
        "command": " ".join(map(os.path.basename, [sys.executable or "python", *sys.argv[:1]])),
    }
    array, task = os.environ.get("SLURM_ARRAY_JOB_ID"), os.environ.get("SLURM_ARRAY_TASK_ID")
    if job := f"{array}_{task}" if array and task else os.environ.get("SLURM_JOB_ID"):
        fields["job"] = job
    # A file's name need not be UTF-8, which a message must be.
    return {key: text.strip().encode(errors="replace").decode()[:_MAX_LENGTH] for key, text in fields.items()}
