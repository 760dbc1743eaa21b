// Imported before the conformance suite, whose servers would listen on every interface. Some of them read their port
// at once, which `listen` with a host does not allow.
import { Server } from "node:net";

Server.prototype.listen = function (port, ...rest) {
  const ready = rest.find((argument) => typeof argument === "function");
  if (ready) this.once("listening", ready);
  this._listen2("127.0.0.1", port, 4, 511);
  return this;
};
