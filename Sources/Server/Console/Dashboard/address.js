// The page's address holds what it shows, as in #/support?q=ann, so that a ticket can link to it.
import {make} from "./elements.js";

/** @returns {{view: string, query: Object<string, string>}} */
export function address() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return {view, query: Object.fromEntries(new URLSearchParams(query))};
}

/** A query string without the empty values. */
export function queryText(query) {
  const text = Object.entries(query).filter(([, value]) => value).map((pair) => pair.map(encodeURIComponent).join("=")).join("&");
  return text && `?${text}`;
}

export const link = (view, query, ...children) => Object.assign(make("a", children), {href: `#/${view}${queryText(query)}`});

/** What the address holds of a dialog, which may be open over any view. */
export const NO_DIALOG = {install: "", user: "", block: "", since: "", for: "", unblock: "", dismiss: ""};

export const dialogLink = (query, ...children) => Object.assign(make("a", children), {href: changed({...NO_DIALOG, ...query})});

function changed(changes) {
  const {view, query} = address();
  return `#/${view || "impact"}${queryText({...query, ...changes})}`;
}

/** Changes some of the query, as a step that the Back button undoes. */
export function go(changes) {
  location.hash = changed(changes);
}

/** The same with no step, and with nothing drawn again. */
export const amend = (changes) => history.replaceState(null, "", changed(changes));
