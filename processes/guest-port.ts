// For `h5coord doctor`, which listens as a file's owner would.
export { listenForGuests } from "../coordinator/guests/listener.ts";
