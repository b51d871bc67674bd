// The job array of docs/reference/cluster.md under Debian's Slurm, whose daemons run on hosts made of namespaces.
// It needs root, and the packages slurmctld, slurmd, slurm-client and munge. SLURM_TASKS shortens the array.
import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { ALICE, makeCluster, PROJECT, ROOT } from "../support/hosts.ts";
import { runCli } from "../support/serve.ts";
import { hdf5New, runPython } from "../support/tools.ts";

const TASKS = Number(process.env.SLURM_TASKS ?? 200);
const PAGE = readFileSync(new URL("../../docs/reference/cluster.md", import.meta.url), "utf8");
const firstExample = (language) => PAGE.match(`\`\`\`${language}\n([^]*?)\`\`\``)[1];

// A site's Slurm ends all processes of a job by their cgroup. This one has no cgroups, so its epilog finds them by
// their environment, which a coordinator has from the task that started it. It sees only its own host's processes.
const EPILOG = `#!/bin/bash
PATH=/usr/bin:/bin
for path in $(grep -lzx "SLURM_JOB_ID=$SLURM_JOB_ID" /proc/[0-9]*/environ 2>/dev/null); do
  process=\${path%/environ}
  [ "$(stat -c %u "$process")" = ${ALICE.uid} ] && kill -KILL "\${process#/proc/}" && echo "$SLURM_JOB_ID" >>/tmp/killed
done
exit 0
`;

const configuration = (hosts, cpus) => `ClusterName=test
SlurmctldHost=${hosts[0].name}(${hosts[0].address})
SlurmUser=root
StateSaveLocation=/tmp/slurm-state
SlurmdSpoolDir=/tmp/slurm-spool
SlurmctldLogFile=/tmp/slurmctld.log
SlurmdLogFile=/tmp/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
Epilog=/etc/slurm/epilog
${hosts.map(({ name, address }) => `NodeName=${name} NodeAddr=${address} CPUs=${cpus}`).join("\n")}
PartitionName=all Nodes=ALL Default=YES State=UP
`;

async function startSlurm(hosts, cpus) {
  const key = randomBytes(128);
  for (const host of hosts) {
    const files = {
      "slurm.conf": configuration(hosts, cpus),
      epilog: EPILOG,
      passwd: `root:x:0:0::/root:/bin/sh\nalice:x:${ALICE.uid}:${ALICE.gid}::/home/${ALICE.uid}:/bin/sh\n`,
      group: `root:x:0:\nalice:x:${ALICE.gid}:\nproject:x:${PROJECT}:alice\n`,
      hosts: `127.0.0.1 localhost\n${host.address} ${host.name}\n`,
      key,
    };
    for (const [name, content] of Object.entries(files)) writeFileSync(join(host.disk, "tmp", name), content);
    // These mounts are the host's alone.
    const script = `umask 022; cd /tmp
      for folder in /run /etc/slurm; do mount -t tmpfs -o mode=755 none $folder; done
      for name in passwd group hosts; do mount --bind $name /etc/$name; done
      install -m 755 slurm.conf epilog /etc/slurm
      install -D -m 600 key /run/munge/key
      munged --key-file /run/munge/key --log-file /run/munge/log --seed-file /run/munge/seed
      mkdir slurm-state slurm-spool
      ${host === hosts[0] ? "slurmctld" : ""}
      slurmd`;
    await host.run(ROOT, "sh", "-ec", script);
  }
  const states = () => hosts[0].run(ROOT, "sinfo", "--noheader", "--format=%T");
  await expect.poll(states, { timeout: 60_000, interval: 500 }).toBe("idle\n");
}

const READ = `import h5py, json, sys
with h5py.File(sys.argv[1]) as f: print(json.dumps(f["samples"][:, :2].astype(int).tolist()))`;

test.each([
  [1, 6],
  [3, 2],
])(
  "the documented job array runs on %d nodes with %d tasks each at a time",
  { timeout: 1_800_000 },
  async (nodes, cpus) => {
    const { folder, hosts } = await makeCluster(nodes);
    await startSlurm(hosts, cpus);
    const array = firstExample("sh").replace("0-199", `0-${TASKS - 1}`);
    writeFileSync(join(folder, "array.sh"), array);
    writeFileSync(join(folder, "task.py"), firstExample("python"));
    const began = performance.now();
    const submit = `cd ${folder} && PATH=${dirname(hdf5New.python)}:$PATH sbatch --wait array.sh`;
    const failure = await hosts[0].run(ALICE, "sh", "-c", submit).then(
      () => undefined,
      (error) => error.message,
    );
    const outputs = readdirSync(folder).filter((name) => name.endsWith(".out"));
    const printed = outputs.map((name) => readFileSync(join(folder, name), "utf8")).join("");
    expect({ failure, printed, tasks: outputs.length }).toEqual({ printed: "", tasks: TASKS });

    const path = join(folder, "results.h5");
    expect(existsSync(`${path}.coord`)).toBe(false);
    const expected = Array.from({ length: 10 * TASKS }, (_, index) => [Math.floor(index / 10), index % 10]);
    const rows = JSON.parse(await runPython(hdf5New, READ, path));
    expect(rows.toSorted((one, other) => one[0] - other[0])).toEqual(expected);
    expect(await runCli(["check", path])).toMatchObject({ status: 0 });
    const notes = hosts.map(({ disk }) => join(disk, "tmp/killed")).filter(existsSync);
    const killed = notes.flatMap((note) => readFileSync(note, "utf8").trim().split("\n")).length;
    expect(killed).toBeGreaterThan(0);
    const seconds = Math.round((performance.now() - began) / 1000);
    console.log(`${TASKS} tasks took ${seconds} s. ${killed} coordinators were killed with their jobs.`);
  },
);
