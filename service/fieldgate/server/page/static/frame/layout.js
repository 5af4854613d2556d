// A gate's sensors, whether on a grid or named. A frame is a flat array of their readings.

/** An E-PINN's streams are drawn as those of a gate whose sensors are its measured solutions and its inputs. */
export function framed(model) {
  if (!model.live) return model;
  const measured = Object.entries(model.solutions).filter(([, { column }]) => column);
  const all = [...measured, ...Object.keys(model.inputs).map((name) => [name, {}])];
  const sensors = { names: all.map(([name]) => name), units: all.map(([, { unit }]) => unit) };
  return { ...model, sensors, unit: null, time: model.live.time, spread: all.map(([, { fit }]) => 10 * fit?.misfit || 1) };
}

export function shapeOf({ grid, sensors }) {
  if (!grid) return [sensors.names.length];
  return grid.components.length > 1 ? [grid.components.length, grid.rows, grid.cols] : [grid.rows, grid.cols];
}

export const sizeOf = (gate) => shapeOf(gate).reduce((product, length) => product * length);

/** What has a unit and a spread of its own: a grid's components, or the named sensors. */
export function channels({ grid, sensors, unit, units = {}, spread }) {
  const names = grid?.components ?? sensors.names;
  const stated = (at) => (grid ? names.length === 1 && unit : sensors.units[at]);
  return names.map((name, at) => ({ name, unit: stated(at) || (Object.hasOwn(units, name) ? units[name] : unit), spread: spread[at] }));
}

/** A suspect's name, its channel and its place in a frame. Audits of release 0.1.0 hold no names. */
export function locate({ grid, sensors }, { sensor, component, row, col }) {
  if (!grid) return { name: sensor, channel: sensors.names.indexOf(sensor), index: sensors.names.indexOf(sensor) };
  const channel = grid.components.indexOf(component);
  const name = sensor ?? `${grid.components.length > 1 ? `${component} at ` : ""}row ${row}, col ${col}`;
  return { name, channel, index: (channel * grid.rows + row) * grid.cols + col };
}

/** A field or readings by name, as a frame. */
export const flat = ({ grid, sensors }, values) =>
  Float64Array.from(grid ? values.flat(2) : sensors.names.map((name) => values[name]), (value) => value ?? NaN);
