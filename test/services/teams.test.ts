import { describe, expect, onTestFinished, test, vi } from "vitest";
import { SERVICE_LIMITS } from "../../shared/service-limits.ts";
import {
  clientOf,
  clientProcess,
  faultyLink,
  isPending,
  refusal,
  restartableServer,
  SLOW,
  startServer,
} from "./support.ts";

async function teamOf(server, size) {
  const clients = await Promise.all(Array.from({ length: size }, (_, rank) => clientOf(server, `r${rank}`)));
  const members = await Promise.all(clients.map((client, rank) => client.join("job", { size, rank })));
  return { clients, members, all: (call) => Promise.all(members.map(call)) };
}

function expectAllToFail(calls, code, text) {
  return Promise.all(calls.map((call) => expect(call).rejects.toMatchObject(refusal(code, text))));
}

test("a barrier holds each member until the last has come", async () => {
  const { clients, members } = await teamOf(await startServer(), 3);
  const early = [members[0].barrier(), members[2].barrier()];
  expect([await isPending(clients[0], early[0]), await isPending(clients[2], early[1])]).toEqual([
    true,
    true,
  ]);
  expect((await clients[1].status()).teams.teams).toMatchObject([
    { name: "job", size: 3, present: 3, waiting: { call: "barrier()", missing: [1] } },
  ]);
  await Promise.all([...early, members[1].barrier()]);
});

test("broadcast and allGather carry structured values, and overlapping calls keep their order", async () => {
  const { all } = await teamOf(await startServer(), 3);
  const value = {
    text: "温度",
    big: 2n ** 63n,
    data: new Float64Array([1.5, NaN]),
    map: new Map([[1, null]]),
  };
  const results = await all((member) =>
    Promise.all([
      member.broadcast(member.rank === 0 ? value : undefined),
      member.broadcast(member.rank, 2),
      member.allGather(["a", undefined, [3]][member.rank]),
    ]),
  );
  expect(results).toEqual(Array(3).fill([value, 2, ["a", undefined, [3]]]));
});

test("split groups by color and ranks by key, and the parts are independent", async () => {
  const { members, all } = await teamOf(await startServer(), 6);
  const [colors, keys] = [
    [0, 1, 0, 1, 0, null],
    [5, 0, -1, 0, 5, 0],
  ];
  const parts = await all((member) => member.split(colors[member.rank], keys[member.rank]));
  expect(parts.map((part) => part && [part.rank, part.size])).toEqual([
    [1, 3],
    [0, 2],
    [0, 3],
    [1, 2],
    [2, 3],
    null,
  ]);
  await Promise.all([members[5].leave(), parts[1].leave()]);
  expect(await Promise.all([0, 2, 4].map((rank) => parts[rank].allGather(rank)))).toEqual(
    Array(3).fill([2, 0, 4]),
  );
});

test("the captain allocates once for all, and all get its error", async () => {
  const { clients, all } = await teamOf(await startServer(), 3);
  const spaces = await Promise.all(clients.map((client) => client.space("ids", { maxAddress: 250 })));
  const allocate = (member) => member.allocate(spaces[member.rank], 100).catch(({ code }) => code);
  for (const outcome of [0, 100, "OUT_OF_SPACE"]) expect(await all(allocate)).toEqual(Array(3).fill(outcome));
  expect(await spaces[0].getEoa()).toBe(200);
});

test("a team of one waits for nobody, and its name can be used again", async () => {
  const client = await clientOf(await startServer());
  for (const value of [1, 2]) {
    await using team = await client.join("solo", { size: 1, rank: 0 });
    expect(await (await team.split(0)).allGather(value)).toEqual([value]);
  }
});

test.each([
  ["Slurm", { SLURM_PROCID: "1", SLURM_NTASKS: "2" }],
  ["a Slurm step", { SLURM_PROCID: "1", SLURM_STEP_NUM_TASKS: "2", SLURM_NTASKS: "64" }],
  ["MPICH", { PMI_RANK: "1", PMI_SIZE: "2" }],
  [
    "Open MPI in Slurm",
    { OMPI_COMM_WORLD_RANK: "1", OMPI_COMM_WORLD_SIZE: "2", SLURM_PROCID: "0", SLURM_NTASKS: "9" },
  ],
])("rank and size come from %s", async (_launcher, variables) => {
  const client = await clientOf(await startServer());
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  const members = await Promise.all([client.join("job"), client.join("job", { rank: 0 })]);
  expect(members).toMatchObject([
    { rank: 1, size: 2 },
    { rank: 0, size: 2 },
  ]);
});

describe("where MPI would hang", () => {
  test("different calls fail for all, naming the ranks and the calls", async () => {
    const { clients, members } = await teamOf(await startServer(), 4);
    const calls = [members[0].barrier(), members[2].barrier()];
    for (const rank of [0, 2]) await clients[rank].status();
    calls.push(members[1].allGather(1));
    const text = /ranks 0, 2 called barrier\(\); rank 1 called allGather\(\)/;
    for (const { reason } of await Promise.allSettled(calls)) expect(reason.message).toMatch(text);
    await expectAllToFail(
      [...calls, members[3].barrier(), members[0].barrier()],
      "TEAM_MISMATCH",
      "rank 1 called",
    );
  });

  test("so do different roots, sizes of an allocation and sizes of the team", async () => {
    const server = await startServer();
    const roots = (await teamOf(server, 2)).members.map((member) => member.broadcast(0, member.rank));
    await expectAllToFail(roots, "TEAM_MISMATCH", "rank 1 called broadcast(root 1)");
    const { clients, members } = await teamOf(server, 2);
    const space = await clients[0].space("ids");
    const sizes = members.map((member) => member.allocate(space, 10 + member.rank));
    await expectAllToFail(sizes, "TEAM_MISMATCH", 'rank 1 called allocate("ids", 11)');
    expect(await space.getEoa()).toBe(0);
    const joins = clients.map((client, rank) => client.join("other", { rank, size: 2 + rank }));
    await expectAllToFail(joins, "TEAM_MISMATCH", "with size 3");
  });

  test("a member that leaves, closes its client or aborts its call is named", async () => {
    const server = await startServer();
    const aborted = (member) => {
      const controller = new AbortController();
      setImmediate(() => controller.abort());
      return expect(member.barrier({ signal: controller.signal })).rejects.toMatchObject({ code: "ABORTED" });
    };
    for (const go of [(member) => member.leave(), (_member, client) => client.close(), aborted]) {
      const { clients, members } = await teamOf(server, 3);
      const failed = expectAllToFail([members[0].barrier()], "TEAM_BROKEN", 'rank 1 ("r1") left');
      await Promise.all([go(members[1], clients[1]), failed]);
      await expectAllToFail([members[2].barrier()], "TEAM_BROKEN", 'rank 1 ("r1") left');
    }
  });

  test("ranks that never come to the join, or to a call, are named", async () => {
    const server = await startServer();
    const client = await clientOf(server);
    const joins = [
      client.join("few", { size: 6, rank: 1 }),
      client.join("few", { size: 6, rank: 0, timeoutMs: 100 }),
    ];
    await expectAllToFail(joins, "TEAM_BROKEN", "ranks 2-5 never came");
    const { members } = await teamOf(server, 2);
    await expectAllToFail([members[0].barrier({ timeoutMs: 50 })], "TEAM_BROKEN", "rank 1 never came");
  });

  test.each([
    ["SIGKILL", "died"],
    ["SIGSTOP", "was silent for over 2000 ms"],
  ])("a member that gets %s is named", async (signal, why) => {
    const server = await startServer();
    const joining = (await clientOf(server)).join("job", { size: 2, rank: 0 });
    const code = `await client.join("job", { size: 2, rank: 1, patienceMs: 2000 });
      console.log("in"); setInterval(() => {}, 1000);`;
    const { child } = await clientProcess(server, "victim", code);
    const barrier = (await joining).barrier();
    child.kill(signal);
    await expectAllToFail([barrier], "TEAM_BROKEN", `rank 1 ("victim") ${why}; rank 0 called barrier()`);
  });
});

test("a rank that is taken is refused, and the team still forms", async () => {
  const client = await clientOf(await startServer(), "first");
  const first = client.join("job", { size: 2, rank: 0 });
  await expectAllToFail([client.join("job", { size: 2, rank: 0 })], "EXISTS", '"first"');
  await Promise.all([first, client.join("job", { size: 2, rank: 1 })]);
});

test("bad arguments are refused before the others see them", async () => {
  const {
    clients: [client],
    members: [member],
    all,
  } = await teamOf(await startServer(), 2);
  const invalid = [
    client.join("job"),
    client.join("job", { size: 2, rank: 2 }),
    client.join("", { size: 1, rank: 0 }),
    member.broadcast(1, 2),
    member.allGather(() => {}),
    member.split("even"),
    member.allocate("ids", 1),
    member.barrier({ timeoutMs: -1 }),
  ];
  await expectAllToFail(invalid, "INVALID_ARGUMENT", "");
  const large = [
    member.allGather(new Uint8Array(SERVICE_LIMITS.valueBytes)),
    client.join("job", { size: SERVICE_LIMITS.teamSize + 1, rank: 0 }),
  ];
  await expectAllToFail(large, "LIMIT_EXCEEDED", "may have");
  expect(await all((each) => each.broadcast("whole"))).toEqual(["whole", "whole"]);
});

test("the values of one call have a limit", async () => {
  const { members } = await teamOf(await startServer(), 17);
  const calls = members.map((member) => member.allGather(new Uint8Array(SERVICE_LIMITS.valueBytes - 100)));
  await expectAllToFail(calls, "LIMIT_EXCEEDED", `${SERVICE_LIMITS.gatheredBytes} bytes`);
});

test("a member whose answer was lost gets it after the others have gone on", async () => {
  const server = await startServer();
  const link = await faultyLink(server);
  const clients = [await clientOf(link), await clientOf(server)];
  const [late, other] = await Promise.all(
    clients.map((client, rank) => client.join("job", { size: 2, rank })),
  );
  link.lose("answers");
  const first = late.allGather("a");
  expect(await other.allGather("b")).toEqual(["a", "b"]);
  const second = other.allGather("d");
  link.heal();
  expect(await Promise.all([first, late.allGather("c"), second])).toEqual([
    ["a", "b"],
    ["c", "d"],
    ["c", "d"],
  ]);
});

test("a team and its parts outlast the coordinator's kill in the middle of a call", async () => {
  const server = await restartableServer();
  const { clients, members, all } = await teamOf(server, 3);
  const parts = await all((member) => member.split(member.rank % 2));
  const early = [members[0].allGather("a"), members[1].allGather("b")];
  await expect
    .poll(async () => (await clients[2].status()).teams.teams[0].waiting?.missing, SLOW)
    .toEqual([2]);
  await server.restart();
  expect(await Promise.all([...early, members[2].allGather("c")])).toEqual(Array(3).fill(["a", "b", "c"]));
  expect(await Promise.all(parts.map((part, rank) => part.allGather(rank)))).toEqual([[0, 2], [1], [0, 2]]);
});
