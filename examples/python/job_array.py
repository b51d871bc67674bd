"""One task of a job array. All tasks write one file, and none needs to come first. Usage: job_array.py [FILE]

On one host:   for i in 0 1 2 3; do SLURM_ARRAY_TASK_ID=$i python job_array.py & done; wait
With Slurm:    sbatch --array=0-99 --wrap "python job_array.py /shared/sweep.h5"
"""

import os
import socket
import sys

import numpy as np

import h5coord

task = int(os.environ.get("SLURM_ARRAY_TASK_ID", "0"))
damping = 0.05 * (task + 1)
time = np.linspace(0, 50, 20_000)
trace = np.exp(-damping * time) * np.cos(time)

with h5coord.File(sys.argv[1] if len(sys.argv) > 1 else "sweep.h5", "a") as file:
    columns = [("task", "i4"), ("energy", "f8"), ("host", h5coord.string_dtype())]
    results = file.require_dataset("results", (0,), columns, maxshape=(None,))

    def store(root):
        # A task that is queued again after a failure finds either all of its results or none.
        if f"traces/{task}" in root:
            return "was done already"
        root.create_dataset(f"traces/{task}", data=trace, attrs={"damping": damping})
        return f"is row {results.append((task, np.square(trace).sum(), socket.gethostname()))}"

    print(f"Task {task} {file.transaction(store)}")
