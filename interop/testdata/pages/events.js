// takeEvents returns the input since it was last called, placed from the target's corner.
let events = [];
for (const type of ['mousedown', 'mouseup', 'click', 'dblclick', 'touchstart', 'touchend']) {
  document.addEventListener(type, (event) => {
    const at = event.changedTouches ? event.changedTouches[0] : event;
    const box = event.target.getBoundingClientRect();
    const where = `${Math.floor(at.clientX - box.left)},${Math.floor(at.clientY - box.top)}`;
    events.push(`${type} ${event.target.id} ${where}${event.button ? ' button ' + event.button : ''}${event.shiftKey ? ' shift' : ''}`);
  });
}
document.addEventListener('contextmenu', (event) => event.preventDefault());
window.takeEvents = (prefix) => events.splice(0).filter((event) => event.startsWith(prefix || ''));
