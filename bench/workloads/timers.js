// The twin of timers.lua: timers.js fire|cancel
const COUNT = 1e6;
const fires = process.argv[2] === "fire";
const timers = [];
let fired = 0;

const onTimer = () => void (fired += 1);
const start = performance.now();
for (let index = 1; index <= COUNT; index++) {
  timers.push(setTimeout(onTimer, (fires ? 1 : 60000) + (index % 10)));
}
if (!fires) timers.forEach((timer) => clearTimeout(timer));

process.once("beforeExit", () => {
  if (fired !== (fires ? COUNT : 0)) throw new Error(`${fired} timers fired`);
  console.log((((performance.now() - start) * 1e6) / COUNT).toFixed(1));
});
