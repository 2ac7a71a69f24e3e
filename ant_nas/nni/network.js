// Loaded into NNI's manager through NODE_OPTIONS. The manager has no login and no option to choose
// its interface, so a server that names no host gets 127.0.0.1, or else $ANT_NAS_NNI_HOST.
const net = require("net");

const host = process.env.ANT_NAS_NNI_HOST || "127.0.0.1";
const listen = net.Server.prototype.listen;

net.Server.prototype.listen = function (first, ...rest) {
  const isPort = typeof first === "number" || /^\d+$/.test(first);
  if (isPort && typeof rest[0] !== "string") {
    return listen.call(this, first, host, ...rest.filter((argument) => argument != null));
  }
  if (first && first.port !== undefined && !first.host) {
    return listen.call(this, { ...first, host }, ...rest);
  }
  return listen.call(this, first, ...rest);
};

// The manager would outlive a launcher that is killed. On SIGTERM it stops its trials and ends.
const launcher = Number(process.env.ANT_NAS_NNI_LAUNCHER);
if (process.ppid === launcher) {
  const watch = setInterval(() => {
    if (process.ppid !== launcher) {
      clearInterval(watch);
      process.kill(process.pid, "SIGTERM");
    }
  }, 500).unref();
}
