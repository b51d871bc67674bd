// A process's rank and the size of its job, as launchers tell them.
import type { Environment } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { SERVICE_LIMITS } from "../../shared/service-limits.ts";
import { checkWhole, invalid } from "./arguments.ts";

/** Slurm comes last: an `mpirun` inside a Slurm job passes on the job's variables, which are not the rank's. */
const VARIABLES = [
  { rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE" },
  { rank: "PMI_RANK", size: "PMI_SIZE" },
  { rank: "SLURM_PROCID", size: "SLURM_STEP_NUM_TASKS" },
  { rank: "SLURM_PROCID", size: "SLURM_NTASKS" },
];

export interface RankAndSize {
  rank: number;
  size: number;
}

/** Fills in what is not given. */
export function placeOf(env: Pick<Environment, "variable">, given: Partial<RankAndSize>): RankAndSize {
  const text = (variable: string): string => env.variable(variable)?.trim() ?? "";
  const launcher =
    VARIABLES.find(({ rank, size }) => text(rank) && text(size)) ?? VARIABLES.find(({ rank }) => text(rank));
  const read = (field: keyof RankAndSize): number => {
    const value = launcher ? text(launcher[field]) : "";
    if (/^\d+$/.test(value)) return Number(value);
    if (value !== "") throw invalid(launcher![field], "a whole number", value);
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `The team's ${field} is not known. Pass { size, rank }, or start the processes with srun or mpirun.`,
    );
  };
  const size = checkWhole("size", given.size ?? read("size"), 1);
  if (size > SERVICE_LIMITS.teamSize) {
    throw new H5CoordError(
      "LIMIT_EXCEEDED",
      `A team may have ${SERVICE_LIMITS.teamSize} members, not ${size}`,
    );
  }
  return { size, rank: checkWhole("rank", given.rank ?? read("rank"), 0, size - 1) };
}
