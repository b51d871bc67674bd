// Large overwrites of the contiguous dataset: whole, partial, strided and broadcast, alone and in transactions.
import { type Action, ChangeOfMind, type Turn } from "../files/workload.ts";
import type { SeededRandom } from "../world/random.ts";
import { type OpenHdf5File, readSheet, transact, unless } from "./actions.ts";
import type { WorkloadGroup } from "./api.ts";
import {
  chooseRegion,
  type Region,
  SHEET,
  SHEET_OPTIONS,
  storesRegion,
  valuesOf,
  WHOLE_SHEET,
} from "./sheet.ts";

interface Overwrite {
  readonly region: Region;
  readonly isBroadcast: boolean;
}

async function overwrite(
  root: WorkloadGroup,
  { region, isBroadcast }: Overwrite,
  { call, id, wait }: Pick<Turn<unknown>, "call" | "id" | "wait">,
): Promise<void> {
  const sheet = await root.requireDataset(SHEET, SHEET_OPTIONS);
  storesRegion(call, region, id);
  await sheet.write(region, isBroadcast ? -id : valuesOf(region, id), wait);
}

export function overwriteActions(random: SeededRandom): Action<OpenHdf5File>[] {
  const choose = (): Overwrite => ({ region: chooseRegion(random), isBroadcast: random.chance(0.25) });
  return [
    {
      name: "overwrite the sheet",
      weight: 5,
      async run(turn) {
        const written = overwrite(turn.file.root, choose(), turn).then(() => true);
        // It may be deleted between its look-up and the write, and then the call has done nothing.
        if (!(await unless("NOT_FOUND", written))) turn.call.restart();
      },
    },
    {
      name: "overwrite the sheet twice",
      weight: 2,
      run(turn) {
        const [overwrites, looks, regrets] = [[choose(), choose()], random.chance(0.5), random.chance(0.15)];
        return transact(turn, async (root) => {
          for (const each of overwrites) {
            await overwrite(root, each, { ...turn, wait: {} });
            if (looks) await readSheet(root, turn.call);
          }
          if (regrets) throw new ChangeOfMind();
        });
      },
    },
    {
      name: "replace the sheet",
      weight: 1,
      run(turn) {
        const [last, refills] = [random.chance(0.3) && choose(), random.chance(0.7)];
        return transact(turn, async (root) => {
          if (last) await overwrite(root, last, { ...turn, wait: {} });
          await unless("NOT_FOUND", root.delete(SHEET));
          storesRegion(turn.call, WHOLE_SHEET, 0);
          if (refills)
            await overwrite(root, { region: WHOLE_SHEET, isBroadcast: false }, { ...turn, wait: {} });
        });
      },
    },
    {
      name: "read the sheet",
      weight: 3,
      readOnly: true,
      run: async ({ file, call }) => {
        await unless("NOT_FOUND", readSheet(file.root, call));
      },
    },
  ];
}
