/** A group as one member sees it. */
export interface GroupStatus {
  name: string;
  role: "active" | "standby";
  /** Absent while nobody is active, or nobody is known to be. */
  active?: { urls: string[]; host: string; pid: number; epoch: number };
  members: string[];
  /** How often this member has become active. */
  terms: number;
  /** Why etcd cannot be used just now. */
  problem?: string;
}
