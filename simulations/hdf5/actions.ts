// What the clients of the HDF5 workload do, through the public API.
import { type ErrorCode, hasCode } from "../../shared/errors.ts";
import { slice } from "../../shared/hdf5/datasets/selection.ts";
import type { Call } from "../check/history.ts";
import {
  type Action,
  ChangeOfMind,
  idOf,
  pattern,
  type Turn,
  type WorkloadHandle,
} from "../files/workload.ts";
import type { SeededRandom } from "../world/random.ts";
import type { WorkloadDataset, WorkloadFile, WorkloadGroup } from "./api.ts";
import {
  appended,
  type Contents,
  type FileLayout,
  ITEMS,
  presenceName,
  type RowDataset,
  rowName,
  rowsOf,
  sawItem,
  sawTable,
  storesItem,
  WIDE,
} from "./model.ts";
import { sawSheet, SHEET } from "./sheet.ts";
import { PLOT, sawPlot } from "./plot.ts";

/** An open file, with the handles that a program would keep. */
export interface OpenHdf5File extends WorkloadHandle {
  readonly root: WorkloadFile;
  readonly handles: Map<RowDataset, WorkloadDataset>;
}

/** An append that was not answered, so that only the finished file can tell where its rows are. */
export interface Append {
  call: Call;
  table: RowDataset;
  id: number;
  count: number;
}

/** Gives undefined for an error with that code. */
export function unless<T>(code: ErrorCode, work: Promise<T>): Promise<T | undefined> {
  return work.catch((error: unknown) => (hasCode(error, code) ? undefined : Promise.reject(error)));
}

export async function readTable(root: WorkloadGroup, table: RowDataset, call: Call): Promise<void> {
  const dataset = await unless("NOT_FOUND", root.dataset(table.path));
  sawTable(call, table, (await dataset?.read())?.data as Contents | undefined);
}

export async function readItem(root: WorkloadGroup, item: string, call: Call): Promise<number> {
  const dataset = await unless("NOT_FOUND", root.dataset(`${ITEMS}/${item}`));
  const id = dataset ? idOf((await dataset.read()).data as Int32Array) : 0;
  sawItem(call, item, id);
  return id;
}

export async function readAttribute(root: WorkloadGroup, name: string, call: Call): Promise<void> {
  const value = await root.attrs.get(name);
  call.read(name, value === undefined ? 0 : idOf(value as Int32Array));
}

export async function readSheet(root: WorkloadGroup, call: Call): Promise<void> {
  const dataset = await unless("NOT_FOUND", root.dataset(SHEET));
  sawSheet(call, (await dataset?.read())?.data as Int32Array | undefined);
}

export function transact(
  { file, call, wait }: Pick<Turn<OpenHdf5File>, "file" | "call" | "wait">,
  body: (root: WorkloadGroup) => Promise<void>,
): Promise<void> {
  return file.root.transaction((root) => {
    call.restart();
    return body(root);
  }, wait);
}

export function readEverything(file: OpenHdf5File, layout: FileLayout, call: Call): Promise<void> {
  return transact({ file, call, wait: {} }, async (root) => {
    for (const table of [...layout.series, layout.grid]) await readTable(root, table, call);
    await readSheet(root, call);
    const plot = layout.plot && (await unless("NOT_FOUND", root.dataset(PLOT)));
    if (layout.plot) sawPlot(call, (await plot?.read())?.data as Int32Array | undefined);
    const present = (await (await unless("NOT_FOUND", root.group(ITEMS)))?.keys()) ?? [];
    for (const item of layout.items) {
      if (present.includes(item)) await readItem(root, item, call);
      else sawItem(call, item, 0);
    }
    const attributes = await root.attrs.all();
    for (const name of layout.attributes)
      call.read(name, name in attributes ? idOf(attributes[name] as Int32Array) : 0);
  });
}

async function handleOf({ root, handles }: OpenHdf5File, table: RowDataset): Promise<WorkloadDataset> {
  const dataset = handles.get(table) ?? (await root.requireDataset(table.path, table.options));
  handles.set(table, dataset);
  return dataset;
}

function tableActions(
  random: SeededRandom,
  { series, grid }: FileLayout,
  unanswered: Set<Append>,
): Action<OpenHdf5File>[] {
  return [
    {
      name: "append",
      weight: 5,
      async run({ file, call, id, wait }) {
        const append = { call, table: random.pick(series), id, count: random.pick([1, 1, 2]) };
        const { table, count } = append;
        const dataset = await handleOf(file, table);
        unanswered.add(append);
        appended(call, table, id, await dataset.append(rowsOf(table, id, count), wait), count);
        unanswered.delete(append);
      },
    },
    {
      name: "append to both",
      weight: 3,
      run(turn) {
        const { call, id, process } = turn;
        const [slowMs, regrets] = [random.chance(0.1) ? random.scale(1, 1000) : 0, random.chance(0.1)];
        return transact(turn, async (root) => {
          for (const table of series) {
            const dataset = await root.requireDataset(table.path, table.options);
            appended(call, table, id, await dataset.append(rowsOf(table, id, 1)), 1);
          }
          if (slowMs > 0) await process.sleep(slowMs);
          if (regrets) throw new ChangeOfMind();
        });
      },
    },
    {
      name: "overwrite rows",
      weight: 3,
      async run({ file, call, id, wait }) {
        const start = random.int(0, grid.rows! - 1);
        const stop = Math.min(start + random.int(1, 2), grid.rows!);
        for (let row = start; row < stop; row++) call.write(rowName(grid, row), id);
        await (
          await handleOf(file, grid)
        ).write([slice(start, stop), null], rowsOf(grid, id, stop - start), wait);
      },
    },
    {
      name: "read a table",
      weight: 3,
      readOnly: true,
      async run({ file, call, wait }) {
        const table = random.pick([...series, grid]);
        const dataset =
          file.handles.get(table) ?? (await unless("NOT_FOUND", file.root.dataset(table.path, wait)));
        if (dataset) file.handles.set(table, dataset);
        sawTable(call, table, (await dataset?.read(null, wait))?.data as Contents | undefined);
      },
    },
    {
      name: "read both",
      weight: 1,
      readOnly: true,
      run: (turn) =>
        transact(turn, async (root) => {
          for (const table of series) await readTable(root, table, turn.call);
        }),
    },
  ];
}

function itemActions(random: SeededRandom, { items }: FileLayout): Action<OpenHdf5File>[] {
  const dataOf = (id: number): Int32Array => pattern(id, id % 5 === 0 ? WIDE : 1 + ((id * 53) % 150));
  /** `before` is whether the item must have existed for the change to succeed. */
  const change = async (
    call: Call,
    item: string,
    id: number,
    refusal: ErrorCode,
    work: () => Promise<unknown>,
  ): Promise<void> => {
    const needsPresence = id === 0 ? 1 : 0;
    call.read(presenceName(item), needsPresence);
    storesItem(call, item, id);
    if (
      await unless(
        refusal,
        work().then(() => true),
      )
    )
      return;
    call.restart();
    call.read(presenceName(item), 1 - needsPresence);
  };
  return [
    {
      name: "create",
      weight: items.length > 8 ? 8 : 3,
      run({ file, call, id, wait }) {
        const item = random.pick(items);
        return change(call, item, id, "EXISTS", () =>
          file.root.createDataset(`${ITEMS}/${item}`, { data: dataOf(id), ...wait }),
        );
      },
    },
    {
      name: "delete",
      weight: 2,
      run({ file, call, wait }) {
        const item = random.pick(items);
        return change(call, item, 0, "NOT_FOUND", () => file.root.delete(`${ITEMS}/${item}`, wait));
      },
    },
    {
      name: "move and refill",
      weight: 2,
      run(turn) {
        const { call, id } = turn;
        const from = random.pick(items);
        const to = random.pick(items.filter((item) => item !== from));
        return transact(turn, async (root) => {
          const moved = await readItem(root, from, call);
          if (moved !== 0) {
            if ((await readItem(root, to, call)) !== 0) await root.delete(`${ITEMS}/${to}`);
            await root.move(`${ITEMS}/${from}`, `${ITEMS}/${to}`);
            storesItem(call, to, moved);
          }
          await root.createDataset(`${ITEMS}/${from}`, { data: dataOf(id) });
          storesItem(call, from, id);
        });
      },
    },
    {
      name: "read an item",
      weight: 1,
      readOnly: true,
      // It may be deleted between its look-up and its reading, and then the call has seen nothing.
      run: async ({ file, call }) => {
        await unless("NOT_FOUND", readItem(file.root, random.pick(items), call));
      },
    },
    {
      name: "list the items",
      weight: 1,
      readOnly: true,
      async run({ file, call, wait }) {
        const present = (await (await unless("NOT_FOUND", file.root.group(ITEMS, wait)))?.keys(wait)) ?? [];
        for (const item of items) call.read(presenceName(item), present.includes(item) ? 1 : 0);
      },
    },
  ];
}

function attributeActions(random: SeededRandom, { attributes }: FileLayout): Action<OpenHdf5File>[] {
  const valueOf = (id: number): Int32Array => pattern(id, 2 + ((id * 29) % 60));
  return [
    {
      name: "set an attribute",
      weight: attributes.length > 8 ? 6 : 2,
      run({ file, call, id, wait }) {
        const name = random.pick(attributes);
        call.write(name, id);
        return file.root.attrs.set(name, valueOf(id), wait);
      },
    },
    {
      name: "get an attribute",
      weight: 1,
      readOnly: true,
      run: ({ file, call }) => readAttribute(file.root, random.pick(attributes), call),
    },
  ];
}

export function hdf5Actions(
  random: SeededRandom,
  layout: FileLayout,
  unanswered: Set<Append>,
): Action<OpenHdf5File>[] {
  return [
    ...tableActions(random, layout, unanswered),
    ...itemActions(random, layout),
    ...attributeActions(random, layout),
  ];
}
