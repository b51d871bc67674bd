import { createContext } from "react";

/** It goes up whenever the page is drawn again for a change of the file. */
export const Revision = createContext(0);
