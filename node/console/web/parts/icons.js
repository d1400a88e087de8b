// Line icons, on a grid of 24.
import { svg } from '../dom.js'

const ring = 'M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18z'

const paths = {
  overview: 'M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z',
  topic: 'M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 16.5l9 5 9-5',
  group: 'M9 4a3.5 3.5 0 1 0 0 7a3.5 3.5 0 0 0 0-7zM2.5 20c0-7.5 13-7.5 13 0M16 4.5c3.5 1 3.5 5 0 6M18.5 14.5c2 1 3 3 3 5.5',
  queue: 'M3 6h18M3 18h18M7 10v4M12 10v4M17 10v4',
  exchange: 'M3 12h6l5-6h7M9 12l5 6h7M18 3l3 3-3 3M18 15l3 3-3 3',
  dead: 'M20 12V5H3v13h9M3 6l8.5 6L20 6M16 16l5 5M21 16l-5 5',
  good: `${ring}M8 12.5l3 3 5-6`,
  warn: 'M12 4l9.5 16h-19zM12 10v4M12 17v.1',
  bad: `${ring}M12 7.5v5M12 16v.1`,
  info: `${ring}M12 11v5M12 8v.1`,
  search: 'M11 4a7 7 0 1 0 0 14a7 7 0 0 0 0-14zM16 16l5 5',
  empty: 'M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5',
  next: 'M9 6l6 6-6 6',
  previous: 'M15 6l-6 6 6 6',
  down: 'M12 5v14M7 14l5 5 5-5',
  replay: 'M4 5v5h5M4.5 10a8 8 0 1 1 .5 5.5',
  pause: 'M9 5v14M15 5v14',
  play: 'M7 4.5l12 7.5-12 7.5z',
  dark: 'M20 14.5A8.5 8.5 0 1 1 9.5 4a7 7 0 0 0 10.5 10.5z',
  light: 'M12 8a4 4 0 1 0 0 8a4 4 0 0 0 0-8zM12 2v2M12 20v2M2 12h2M20 12h2M5 5l1.5 1.5M17.5 17.5L19 19M5 19l1.5-1.5M17.5 6.5L19 5',
  leave: 'M10 4H4v16h6M9 12h12M17 8l4 4-4 4',
}

/** @typedef {keyof typeof paths} Icon */

/** @param {Icon} name */
export const icon = (name) => svg('svg', { class: 'icon', viewBox: '0 0 24 24', 'aria-hidden': 'true' }, svg('path', { d: paths[name] }))
