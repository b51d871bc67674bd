// Whether an opener means by its path the file that is loaded. The coordinator may not see files, so it goes by what
// the dumper reports whenever it asks for a task.
import { type PathView } from "../../shared/environment.ts";
import { isSameFolder, mismatch } from "../../shared/origin.ts";
import type { OpenRequest } from "../../shared/protocol/files.ts";

/** The first report after a doubt may have been under way. Before the second, the dumper has checked its file. */
const REPORTS_TO_SETTLE = 2;

export class DumperView {
  private view?: PathView;
  private reports = 0;
  /** The count of reports at which each doubt is settled. */
  private readonly doubts = new WeakMap<OpenRequest, number>();
  private readonly vouched = new WeakSet<OpenRequest>();

  report(view: PathView | undefined): void {
    this.view = view;
    this.reports++;
  }

  forget(): void {
    this.view = undefined;
  }

  /** For the open that the dumper has compared by itself. */
  vouchFor(request: OpenRequest): void {
    this.vouched.add(request);
  }

  /**
   * Throws for an opener that means another file. With false the dumper must look again first: its file may have been
   * removed or replaced, and then it gives the path up. One that `isStuck` is not waited for.
   */
  agrees(request: OpenRequest, isStuck: boolean): boolean {
    const { view: ours } = this;
    const theirs = request.origin?.view;
    if (!theirs || this.vouched.has(request)) return true;
    if (ours && isSameFolder(theirs, ours) && theirs.file === ours.file) return true;
    const settledAt = this.doubts.get(request) ?? this.reports + REPORTS_TO_SETTLE;
    this.doubts.set(request, settledAt);
    if (this.reports < settledAt && !isStuck) return false;
    // A dumper that could not look leaves it to the client, which compares inodes.
    const error = ours && mismatch(request, theirs, ours);
    if (error) throw error;
    return true;
  }
}
