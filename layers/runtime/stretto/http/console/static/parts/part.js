// One part of a page that has several. If it cannot be loaded, the others are still shown.

import { alert } from "./widgets.js";

export class Part {
  constructor(name) {
    this.name = name;
  }

  // After a failure, it keeps what it had.
  async load(read) {
    try {
      [this.value, this.error] = [await read(), null];
    } catch (error) {
      this.error = error;
    }
    return this.value;
  }

  draw(body) {
    const problem = this.value ? "may be out of date" : "could not be loaded";
    return [this.error && alert(`${this.name} ${problem}. ${this.error.message}`), this.value && body(this.value)];
  }
}
