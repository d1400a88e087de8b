import js from '@eslint/js'

// The type checker finds undefined names, and knows the browser's.
export default [js.configs.recommended, { rules: { eqeqeq: 'error', 'prefer-const': 'error', 'no-undef': 'off' } }]
