// Drives the web console in headless Chromium, and prints the events of a checklist. The test has staged what it looks
// for. Its arguments are the URL of a node that needs a login, and that of an empty one that needs none.
import assert from 'node:assert/strict'
import { existsSync } from 'node:fs'
import path from 'node:path'
import { chromium } from 'playwright-core'

const [guarded, open] = process.argv.slice(2)
const patience = 60_000
const html = '<img src=x onerror="document.title=1"><b>bold</b><script>document.title=1</script>'

const executablePath = (process.env.PATH ?? '')
  .split(path.delimiter)
  .flatMap((dir) => ['chromium', 'chromium-browser', 'google-chrome'].map((name) => path.join(dir, name)))
  .find(existsSync)
assert(executablePath, 'there is no chromium on PATH')

const browser = await chromium.launch({
  executablePath,
  args: [
    ...['--disable-gpu', '--disable-quic', '--no-first-run', '--disable-background-networking', '--disable-component-update', '--disable-sync'],
    ...['--no-proxy-server', '--host-resolver-rules=MAP unknown.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
  ],
})
const page = await browser.newPage({ viewport: { width: 1280, height: 800 } })
page.setDefaultTimeout(patience)

/** @type {string[]} */
const complaints = []
page.on('pageerror', (error) => complaints.push(String(error)))
page.on('console', (message) => /Content Security Policy|Trusted/.test(message.text()) && complaints.push(message.text()))
page.on('request', (request) => [guarded, open].some((origin) => request.url().startsWith(origin)) || request.url().includes('//unknown.test:') || complaints.push(request.url()))

/** @param {Parameters<typeof page.getByRole>[0]} role @param {string | RegExp} name */
const the = (role, name) => page.getByRole(role, { name, exact: true })

/** @param {string | RegExp} text */
const see = (text) => page.getByText(text).first().waitFor()

/** @param {string} section */
const go = (section) => page.getByRole('navigation').getByRole('link', { name: section }).click()

/** @type {Record<string, () => Promise<unknown>>} */
const checks = {
  async 'log-in'() {
    await page.goto(guarded)
    await page.getByLabel('User name').fill('alice')
    await page.getByLabel('Password').fill('wrong')
    await page.keyboard.press('Enter')
    await see('Wrong user name or password')
    await page.getByLabel('Password').fill('pässword of alice')
    await the('button', 'Log in').click()
    await see('3 of 3')
    await the('heading', 'Node 3').waitFor()
  },

  async 'lagging-group'() {
    await page.getByRole('row', { name: /billing.*No consumer/ }).waitFor()
    await go('Groups')
    await the('link', 'audit').waitFor()
    await page.keyboard.press('/')
    await page.keyboard.type('BILL')
    await the('link', 'audit').waitFor({ state: 'detached' })
    await page.getByRole('row', { name: /billing/ }).getByRole('cell', { name: '40', exact: true }).waitFor()
    await the('link', 'billing').click()
    await the('region', 'Why').getByText('No consumer', { exact: true }).waitFor()
    await the('img', /^Lag since .* at most 40$/).waitFor()
  },

  async 'html-stays-text'() {
    await the('link', 'orders').click()
    await page.locator('summary', { hasText: 'onerror' }).click()
    assert.equal(await page.locator('pre').textContent(), html)
    await page.locator('.fates', { hasText: /billing\s*waiting/ }).waitFor()
    assert.equal(await page.locator('details :is(img, b, script)').count(), 0)
    assert.equal(await page.title(), 'orders · Tercet')
  },

  async 'json-keeps-its-digits'() {
    await page.locator('summary', { hasText: '"order":38,' }).click()
    assert.equal(await page.locator('pre', { hasText: '38' }).textContent(), '{\n  "order": 38,\n  "id": 9007199254740993\n}')
  },

  async 'graph-and-route'() {
    await go('Exchanges')
    await the('link', 'shop, topic exchange').click()
    await page.getByLabel('Routing key').fill('order.paid')
    await page.keyboard.press('Enter')
    await page.getByRole('status').getByRole('link', { name: '<i>mail</i> #1/50%' }).click()
    await the('heading', '<i>mail</i> #1/50%').waitFor()
    await see('Classic queue in the vhost /')
  },

  async 'replay'() {
    await go('Dead letters')
    await the('link', 'dead').click()
    await the('button', 'Replay all…').click()
    await the('button', 'Cancel').click()
    const letter = page.locator('summary', { hasText: 'second try' })
    await letter.click()
    await the('button', 'Replay this message').click()
    await the('button', 'Replay').click()
    await see('Replayed 1 message')
    await the('button', 'Close').click()
    await see('stays dead')
    await letter.waitFor({ state: 'detached' })
  },

  async 'replay-in-steps'() {
    await go('Dead letters')
    await the('link', 'expired').click()
    await the('button', 'Load more').click()
    await see('50 messages')
    await the('button', 'Replay all…').click()
    await the('button', 'Replay').click()
    await see('Replayed 130 messages') // though each dies again at once
    await page.keyboard.press('Escape')
  },

  async 'fits-a-phone'() {
    await page.setViewportSize({ width: 360, height: 740 })
    for (const [place, text] of [['', 'billing'], ['groups/billing', 'orders'], ['topics/orders', 'onerror'], ['queues', 'mail'], ['exchanges', 'order.#']]) {
      await page.goto(`${guarded}/#/${place}`)
      await page.getByText(text).filter({ visible: true }).first().waitFor()
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, `the width of /${place}`)
    }
  },

  async 'log-out'() {
    await the('button', 'Log out alice').click()
    await the('heading', 'Log in').waitFor()
    await page.reload()
    await the('heading', 'Log in').waitFor()
  },

  async 'empty-and-absent'() {
    await page.goto(`${open}/#/topics`)
    await see('No topics')
    await page.goto(`${open}/#/topics/absent`)
    await page.getByRole('alert').getByText('Not found', { exact: true }).waitFor()
  },

  async 'lost-quorum'() {
    const flow = { lag: 0, lag_seconds: 0, rate_in: 0, rate_out: 0, unavailable: 1 }
    const causes = [{ code: 'lost-quorum', summary: 'Shard 1 has lost its quorum.', advice: 'Start nodes 2, 3.' }]
    await page.route('**/api/v1/groups/lost', (route) => route.fulfill({ status: 503, json: { error: 'no answer' } }))
    await page.route('**/api/v1/groups/lost/why', (route) => route.fulfill({ json: { kind: 'group', name: 'lost', ...flow, causes } }))
    await page.goto(`${open}/#/groups/lost`)
    await see('Start nodes 2, 3.')
    await page.unrouteAll()
  },

  async 'unknown-host'() {
    await page.goto(`${open.replace('127.0.0.1', 'unknown.test')}/#/topics`)
    await see('--http-hosts')
    const asAProgram = { headers: { 'Accept-Language': '', 'User-Agent': 'curl' } }
    assert.equal(await page.evaluate(async (init) => (await fetch('/api/v1/topics', init)).status, asAProgram), 421)
  },

  async 'no-complaints'() {
    assert.deepEqual(complaints, [])
  },
}

for (const [name, check] of Object.entries(checks)) {
  const began = Date.now()
  console.log('start', name)
  try {
    await check()
    console.log('pass', name, Date.now() - began)
  } catch (error) {
    console.log('fail', name, [error, ...complaints, await page.locator('body').innerText()].join('\n').replaceAll('\n', '|'))
    break // each begins where the last one ended
  }
}
await browser.close()
