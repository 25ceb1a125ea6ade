// The server sends each picture as a binary message, and the title and caption as JSON. The page answers each picture
// with "drawn", and sends the mouse and keys as the JSON arrays that browser.py lists.

const canvas = document.querySelector("canvas");
const screen = canvas.getContext("bitmaprenderer");
const PROGRAM_ENDED = 1001;
const FORBIDDEN = 403;
let socket;

function say(text, kind = "") {
  const state = document.getElementById("state");
  if (state.textContent !== text) Object.assign(state, { textContent: text, className: kind });
}

function send(...event) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify(event));
}

// Pictures

function connect() {
  const address = new URL("socket" + location.search, location.href);
  address.protocol = address.protocol.replace("http", "ws");
  const own = (socket = new WebSocket(address));
  let drawing = Promise.resolve();
  own.onopen = () => say("Waiting for a picture");
  own.onmessage = ({ data }) => {
    if (typeof data === "string") return describe(JSON.parse(data));
    // Pictures are decoded side by side, and drawn in order.
    const decoded = createImageBitmap(data, { colorSpaceConversion: "none" });
    drawing = drawing
      .then(async () => {
        draw(await decoded);
        if (own.readyState === WebSocket.OPEN) say("Live", "live");
      })
      .catch(console.error)
      // A hidden tab has no animation frames, so nothing more is encoded for it.
      .then(() => requestAnimationFrame(() => own.readyState === WebSocket.OPEN && own.send("drawn")));
  };
  own.onclose = ({ code }) => (code === PROGRAM_ENDED ? end() : reconnect());
}

function end() {
  say("The program has ended", "ended");
}

function reconnect() {
  say("No connection to the program. Trying again");
  setTimeout(async () => {
    // A socket does not say why it failed. If our token is refused, another program has the port.
    const answer = await fetch(location.href).catch(() => null);
    if (answer?.status === FORBIDDEN) end();
    else if (answer?.ok) connect();
    else reconnect();
  }, 1000);
}

function describe({ title, caption }) {
  if (title !== undefined) document.title = document.getElementById("title").textContent = title;
  if (caption !== undefined) document.getElementById("caption").textContent = caption;
}

function draw(picture) {
  if (canvas.width !== picture.width || canvas.height !== picture.height) {
    Object.assign(canvas, { width: picture.width, height: picture.height });
    onResize();
  }
  screen.transferFromImageBitmap(picture);
}

function pictureBox() {
  const room = canvas.getBoundingClientRect();
  const scale = Math.min(room.width / canvas.width, room.height / canvas.height);
  const [width, height] = [canvas.width * scale, canvas.height * scale];
  return { left: room.left + (room.width - width) / 2, top: room.top + (room.height - height) / 2, width, height };
}

function onResize() {
  // Enlarged pixels stay square, and shrunk ones are averaged.
  canvas.classList.toggle("enlarged", pictureBox().width * devicePixelRatio >= canvas.width);
  sendPointer();
}

new ResizeObserver(onResize).observe(canvas);

// The mouse

const BUTTONS = ["left", "right", "middle", "back", "forward"]; // by their bits in `buttons`
let heldButtons = 0;
let pointer = null;

function sendPointer() {
  if (!pointer) return;
  const [[x, y], box, middle] = [pointer, pictureBox(), 0.5 / devicePixelRatio];
  if (box.width) send("move", x, y, (x + middle - box.left) / box.width, (y + middle - box.top) / box.height);
}

// A second button goes down or up in a pointermove, so every event is searched for changes.
function onPointer(event) {
  if (!event.isPrimary) return;
  if (event.type === "pointerdown") canvas.setPointerCapture(event.pointerId);
  pointer = [event.clientX, event.clientY];
  sendPointer();
  BUTTONS.forEach((name, bit) => {
    if ((event.buttons ^ heldButtons) & (1 << bit)) send("button", name, Boolean(event.buttons & (1 << bit)));
  });
  heldButtons = event.buttons;
}

function letGo() {
  heldButtons = 0;
  send("blur");
}

for (const type of ["pointerdown", "pointermove", "pointerup"]) canvas.addEventListener(type, onPointer);
// The right button would open a menu, and the side buttons leave the page.
for (const type of ["contextmenu", "mouseup"]) canvas.addEventListener(type, (event) => event.preventDefault());
canvas.addEventListener("pointerleave", () => {
  pointer = null;
  send("leave");
});
canvas.addEventListener("pointercancel", letGo);
addEventListener("blur", letGo);
canvas.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    // Browsers differ in how far a notch scrolls, but all count it as 120 here.
    send("scroll", event.wheelDeltaY / 120);
  },
  { passive: false },
);

// The keys, by GLFW's names

const UNSHIFTED = {
  Backquote: "`", Minus: "-", Equal: "=", BracketLeft: "[", BracketRight: "]", Backslash: "\\",
  Semicolon: ";", Quote: "'", Comma: ",", Period: ".", Slash: "/",
};

function keyName({ key, code, shiftKey, altKey }) {
  if ([...key].length === 1 && key !== " ") {
    // A page learns what a key prints without Shift only by seeing it. Until then, take a US keyboard.
    if (!shiftKey && !altKey) UNSHIFTED[code] = key.toLowerCase();
    const isLetter = !altKey && key.toLowerCase() !== key.toUpperCase();
    return UNSHIFTED[code] ?? (isLetter ? key : code.match(/^(?:Key|Digit)(.)$/)?.[1] ?? key).toLowerCase();
  }
  return (code || key)
    .replace(/^(Shift|Control|Alt|Meta)(Left|Right)$/, "$2$1")
    .replace(/^Arrow|^Context/, "")
    .replace("Meta", "Super")
    .replace("Numpad", "kp_")
    .replace(/([a-z])([A-Z])/g, "$1_$2")
    .toLowerCase();
}

addEventListener("keydown", (event) => {
  // The browser keeps its own shortcuts.
  if (!event.ctrlKey && !event.metaKey && !["F5", "F11", "F12"].includes(event.code)) event.preventDefault();
  if (!event.repeat) send("key", event.code, keyName(event));
});
addEventListener("keyup", (event) => send("key", event.code, null));

connect();
