# A model-written month on ledgerly, a TypeScript/Next.js + Prisma invoicing SaaS. Day 30 is yesterday.
conversations:
- day: 1
  branch: fix/totals
  turns:
  - user: "INV-0212 total is a cent off from its lines. look"
  - {bash: "rg -n 'Math.round' src/lib", out: "src/lib/totals.ts:18: const tax = Math.round(subtotal * rate)\nsrc/lib/lines.ts:9: taxCents: Math.round(net * rate)"}
  - agent: |
      Found it. Tax is computed in two places, and they disagree:

      - `lines.ts` rounds each line's tax for display
      - `totals.ts` applies the rate to the subtotal and rounds once

      Three lines of 10.03 at 19% show 1.91 each (5.73), while the footer says 5.72. Neither is wrong on its own, but the document doesn't add up.

      I checked the other suspects as well. Amounts are integer cents all the way from the form to the database, so this isn't floating point, and discounts are applied before tax in both places.
  - user: "options"
  - agent: |
      **A. Round per line, then sum.** The printed column always matches the footer. It can drift a few cents from `subtotal × rate` on long invoices.

      **B. Round once on the subtotal.** Closest to the exact figure, but the visible lines won't always add up.

      **C. Spread the remainder across lines.** Adds up, but identical lines can show different tax.
  - user: "A. bookkeepers check the column with a calculator"
  - {edit: src/lib/totals.ts, old: "Math.round(subtotal * rate)", new: "sum(lines.map(l => l.taxCents))"}
  - agent: |
      Done. `computeTotals()` now sums the already rounded line taxes, and the editor and the API both call it.

      - Added the three-line case to `totals.test.ts`
      - Issued invoices keep their stored totals; only drafts are recomputed

      All 14 totals tests pass. Anything else that shows a total should go through `computeTotals()` too.
- day: 2
  turns:
  - user: "fix lint"
  - {bash: "pnpm lint", fails: "InvoiceTable.tsx 4:10 'Badge' is defined but never used\nfilters.ts 22:7 'page' is never reassigned. Use 'const'"}
  - agent: |
      Fixed both lint errors:

      - Removed the unused `Badge` import from `src/components/InvoiceTable.tsx`
      - Changed `let page` to `const page` in `src/lib/filters.ts`

      I re-ran `pnpm lint` and `pnpm typecheck`, and both are clean. There are no behavior changes, so I didn't add or touch any tests.
- day: 3
  branch: feat/pdf
  turns:
  - user: "deploy failing since the pdf route"
  - {bash: "vercel build", fails: "Error: A Serverless Function has exceeded the unzipped maximum size of 250 MB"}
  - agent: |
      The PDF route pulls in Puppeteer and a full Chromium, which puts the function at 291 MB. Ways out:

      1. **A slim Chromium build**: keeps the HTML template, but cold starts are around six seconds
      2. **`@react-pdf/renderer`**: no browser at all; I'd rewrite the template in its primitives
      3. **A hosted HTML-to-PDF API**: least work, but invoice contents go to a third party
  - user: "2. not waiting 6s, and no new subprocessors"
  - {write: src/pdf/InvoiceDocument.tsx, text: "export function InvoiceDocument({ invoice }: Props) { return <Document><InvoicePage invoice={invoice} /></Document> }"}
  - user: "polish names come out as garbage now. Łódź"
  - agent: |
      The built-in Helvetica only covers WinAnsi, so `Ł` and `ź` map to the wrong glyphs. I registered Noto Sans in `src/pdf/fonts.ts`; every PDF document has to call `registerFonts()` and set that family on its page.

      To check a template without starting the app:

      ```
      pnpm tsx scripts/render-pdf.ts --fixture long-multipage
      ```

      The function is now 19 MB and renders in about 300 ms.

      ## Summary

      - **`InvoiceDocument.tsx`**: the new template, with the header, parties, line table and totals
      - **`fonts.ts`**: regular and bold weights, bundled with the function so nothing is fetched at render time
      - **`route.ts`**: streams the result with the invoice number as the file name
      - **Removed**: `puppeteer` and the old HTML template

      The table header repeats on each page, and rows don't split across a page break. The layout is close to the old one but not pixel-identical, so have a look at the fixture before merging.
- day: 4
  branch: feat/reminders
  turns:
  - user: "need overdue reminders. propose something"
  - agent: |
      Here's a minimal design:

      - A daily cron selects unpaid invoices past their due date
      - Reminders go out at **3, 7 and 14 days** overdue
      - A `Reminder` row per invoice and step prevents repeats

      We have no mail provider yet. Resend is the quickest with React Email; SES is cheaper but needs sandbox approval and our own bounce handling.
  - user: "ok. go with resend"
  - {write: src/jobs/reminders.ts, text: "export const STEPS = [3, 7, 14]"}
  - agent: |
      Reminders are wired up behind `src/mail/send.ts`.

      - The template shows the amount due, the due date and a pay button
      - The header carries the org's logo, with a small "Sent with Ledgerly" footer
      - Paid and draft invoices are skipped

      I added five tests for step selection, and they pass. Want open tracking turned on as well?
  - user: "no. no tracking pixels in anything we send, ever. it's on the privacy page"
- day: 5
  turns:
  - user: "rename InvoiceRow to InvoiceListItem"
  - {bash: "rg -l InvoiceRow src", out: "src/components/InvoiceRow.tsx\nsrc/components/InvoiceTable.tsx"}
  - agent: |
      Renamed the component and its file:

      - `InvoiceRow.tsx` → `InvoiceListItem.tsx` (with `git mv`, so history follows)
      - `InvoiceRowProps` → `InvoiceListItemProps`
      - Updated the import and the two usages in `InvoiceTable.tsx`

      A search finds no remaining references to the old name, and the type check passes.

      I left the `data-testid="invoice-row"` attribute alone, since the end-to-end specs select on it and it still describes a table row. Let me know if you'd like that renamed too.
- day: 6
  branch: fix/numbering
  turns:
  - user: "sentry: Unique constraint failed on the fields: (`orgId`,`number`)"
  - agent: |
      This is a race in `issueInvoice()`. It reads `max(number) + 1` and inserts in a separate statement, so two requests for one org can pick the same value. I reproduced it with ten parallel calls: three failed with P2002.

      The index is doing its job, so no duplicates were stored. The affected users saw a 500 and succeeded on a second click.
  - user: "just use a sequence?"
  - agent: |
      A Postgres sequence would end the race, but **sequences leave gaps** whenever a transaction rolls back, and we'd need one per org.

      The alternative is an `InvoiceCounter` row per org, incremented inside the issuing transaction. A rollback undoes the increment too. The cost is that issuing is serialized per org, a few milliseconds each.
  - user: "counter then. auditors treat a gap as a hidden sale"
  - {edit: src/server/issue.ts, old: "const number = last.number + 1", new: "const number = await allocateNumber(tx, orgId)"}
  - agent: |
      Implemented.

      - `allocateNumber(tx, orgId)` locks and bumps the counter row; it's the only valid way to get a number
      - Drafts have `number = null` until issued
      - The migration seeds each counter from the current maximum

      The concurrency test now issues 50 invoices in parallel and gets 1 to 50 with no errors.

      ### What I verified

      | Case | Result |
      |---|---|
      | Two orgs issuing at once | Independent, no waiting |
      | Failure after allocation | Rolled back, number reused |
      | First invoice of a new org | Counter created on demand |
      | Double click on Issue | Second call returns the same invoice |

      One visible change: the editor used to preview the next number on a draft. That was only ever a guess, so it now shows "Draft" until the invoice is issued.
- day: 7
  branch: feat/stripe
  turns:
  - user: "stripe hook 400s every time"
  - {bash: "stripe listen --forward-to localhost:3000/api/hooks/stripe", fails: "[400] No signatures found matching the expected signature for payload"}
  - agent: |
      The handler calls `req.json()` and re-serializes the result before verifying. That changes the whitespace, so the HMAC can never match.

      I changed it to verify the raw body from `await req.text()` and parse afterwards. Test events now reach the handler and return 200, but the invoice isn't marked paid when I go through Checkout.
  - user: "why not"
  - {bash: "stripe listen --forward-connect-to localhost:3000/api/hooks/stripe", out: "payment_intent.succeeded [200]"}
  - agent: |
      Invoice payments happen on the org's connected account, and my listener was set up for platform events. With `--forward-connect-to` the payment arrives and the invoice flips to **Paid**.

      Summary:
      - Signature check fixed in `api/hooks/stripe/route.ts`
      - No code change needed for the second problem
      - Added a test with a signed fixture
- day: 8
  turns:
  - user: "empty state for the clients page"
  - {write: src/components/ClientsEmpty.tsx, text: "export const ClientsEmpty = () => <EmptyState title=\"No clients yet\" />"}
  - agent: |
      Added `ClientsEmpty`, shown when an org has no clients:

      - Heading "No clients yet" and one line of explanation
      - A primary **Add client** button that opens the existing dialog
      - A search with no matches still shows the "No results" row

      It reuses the shared `EmptyState` component, so spacing matches the invoices page.

      **Files changed**
      - `src/components/ClientsEmpty.tsx` (new)
      - `src/app/clients/page.tsx`: renders it when the count is zero and hides the table toolbar

      I checked it in the browser with a fresh account, on desktop and at 375 px. After adding the first client, the table appears without a reload. Lint and the type check both pass.
- day: 9
  branch: feat/attachments
  turns:
  - user: "let people attach files to an invoice. timesheets mostly. 25 MB max"
  - agent: |
      Attachments are in.

      - The browser uploads straight to S3 with a presigned POST, because Vercel rejects request bodies over 4.5 MB with a 413
      - The 25 MB cap is enforced in the upload policy and in the form
      - Files are included in the email when the invoice is sent

      Accepted types are PDF, PNG, JPEG and XLSX. I tested with a 20 MB scan.

      ### How it works

      1. The form asks the server for an upload policy, scoped to the org and the invoice
      2. The browser sends the file and shows a progress bar
      3. A server action confirms the object exists and creates the `Attachment` row

      The bucket is private, and downloads check membership first. If someone closes the tab between steps 2 and 3, the object stays under `tmp/` and a lifecycle rule clears it the next day.

      **Before deploying:** set `S3_BUCKET` and allow the app's origin in the bucket's CORS settings.
  - user: "fine. unrelated, why is there a trash icon on sent invoices"
  - agent: |
      The row menu shows **Delete** for every status, and `deleteInvoice()` doesn't check either: it removes the row and cascades to lines and payments.

      I could add a confirmation dialog, switch to a soft delete with a restore window, or block it once the invoice has been issued. Which fits how you want this to work?
  - user: "block. issued invoices get voided, never deleted or edited. ten year retention. only drafts can go"
  - {edit: src/server/invoices.ts, old: "await db.invoice.delete(", new: "assertDraft(invoice)\nawait db.invoice.delete("}
  - agent: |
      Done:

      - `deleteInvoice()` and `updateInvoice()` both call `assertDraft()`
      - Issued invoices get a **Void** action, which keeps the number and records a reason
      - Voided invoices are excluded from balances and stamped VOID on the PDF

      The trash icon now appears on drafts only. I added tests for each status, and the suite passes.
- day: 10
  turns:
  - user: "prod throwing random 500s. too many clients already"
  - agent: |
      Each serverless instance opens its own Prisma pool, and the morning peak ran about 40 instances against a database that allows 100 connections.

      `DATABASE_URL` points straight at Postgres. It should go through the pooler on port 6543, with `connection_limit=1` so that each instance holds one connection. That's an env change on your side.
  - user: "changed. now: prepared statement \"s0\" already exists"
  - agent: |
      That's PgBouncer in transaction mode handing one backend to several clients, each of which prepares `s0`.

      - Append `pgbouncer=true` to the pooled URL so Prisma stops relying on named statements
      - Migrations need a real session, so I added `directUrl` to `schema.prisma`

      Any other environment that goes through the pooler needs the same two settings.

      This only shows up under concurrency, which is why it looked fine right after the change. Local development connects to Postgres directly and needs nothing. Interactive transactions still work, as the pooler keeps one backend for the length of each. Redeploy once the variables are set, since running instances won't pick them up.
  - {edit: prisma/schema.prisma, old: "url = env(\"DATABASE_URL\")", new: "url = env(\"DATABASE_URL\")\ndirectUrl = env(\"DIRECT_URL\")"}
  - user: "quiet now"
- day: 11
  branch: feat/api-limits
  turns:
  - user: "throttle /api/v1. someone is polling it in a loop"
  - agent: |
      I added a fixed-window limiter in `src/api/limit.ts`:

      - **60 requests per minute** for each API key
      - Over the limit, callers get a 429 with `Retry-After`
      - Counters live in a small Postgres table

      The poller was making about 900 calls a minute; everyone else is under 20. While there I noticed the responses mix `due_date` and `createdAt`. Should I normalize them?
  - user: "no. v1 is frozen, additive changes only. people have zapier flows on those field names"
- day: 12
  turns:
  - user: "bump minor deps"
  - {bash: "pnpm update && pnpm test", out: "Packages: +17 -17\nTests 148 passed"}
  - agent: |
      Updated 17 packages within their current ranges. The notable ones:

      - `zod`, `vitest` and `tailwind-merge`: minor releases
      - `lucide-react`: new icons, none of ours renamed
      - `@types/node`: patch

      All 148 tests pass and the production build succeeds. Only `package.json` and the lockfile changed; I didn't touch any major versions.

      The install printed one peer dependency warning, from an ESLint plugin. It was there before the update and doesn't affect the lint run. I also clicked through the dashboard, the invoice editor and settings on the dev server, and saw no errors in the console.
- day: 13
  branch: fix/due-date
  turns:
  - user: "customer in denver picks march 1 as due, invoice says feb 28"
  - agent: |
      Reproduced with `TZ=America/Denver`. The picker sends `2025-03-01`, we store it as midnight UTC, and `toLocaleDateString()` renders that instant in the viewer's zone, where it's still the previous evening.

      Everyone west of Greenwich sees this. It also means the overdue badge appears several hours early for them.
  - user: "store their tz with it?"
  - agent: |
      That's possible, but the sender and the recipient could still see different days. Two choices:

      1. Keep a timestamp plus a zone, and convert everywhere
      2. Treat it as a **plain calendar date**: a `@db.Date` column, a `YYYY-MM-DD` string in the app, never passed through `new Date()` for display

      I'd take 2. A due date is a day printed on a document rather than a moment in time.
  - user: "2"
  - {write: src/lib/dates.ts, text: "export function formatPlainDate(d: PlainDate, locale: string) { /* no zone conversion */ }"}
  - agent: |
      Migrated `issueDate` and `dueDate`.

      - Display goes through `formatPlainDate()`
      - "Overdue" compares against today in the org's zone
      - Tests run under Denver, UTC and Auckland

      Existing values convert without loss, since they were all at midnight UTC. Real instants such as `createdAt` are unchanged.

      ### Changes

      - **`prisma/schema.prisma`**: both column types, with a migration
      - **`src/lib/dates.ts`**: a branded `PlainDate` type, plus `addDays()` and `todayIn()`
      - **`DatePicker.tsx`**: emits the string directly
      - **PDF and email templates**: use the new formatter

      Prisma still returns a `Date` object for these columns, so the conversion happens once, in the data layer. The brand makes it a type error to pass a raw `Date` to the formatter. API responses keep the format they had.

      The customer's invoice now reads March 1 in all three zones, with no data fix needed.
- day: 14
  branch: feat/outbox
  turns:
  - user: "send button hangs 5s. also one client got an email for an invoice that doesn't exist"
  - {bash: "rg -n -A6 'transaction' src/server/send.ts", out: "await db.$transaction(async tx => {\n  await issue(tx, id)\n  await renderPdf(id)\n  await sendMail(msg)"}
  - agent: |
      Same cause for both. We render and send **inside** the Prisma transaction. When the provider is slow we pass the 5000 ms limit, get `P2028 Transaction already closed`, and roll back after the mail has left.

      Network calls need to move out of the transaction and into background work. We could use BullMQ with Redis, or an outbox table written in the same commit and drained by a cron.
  - user: "which is less to run"
  - agent: |
      The outbox, by a distance.

      - **BullMQ** needs Redis and an always-on worker, which Vercel can't host. Enqueueing also isn't atomic with the database write.
      - **Outbox** is one table and a route that claims rows with `SKIP LOCKED`. The catch is up to a minute of delay.

      At roughly 2,000 jobs a day, throughput isn't a concern either way.
  - user: "outbox. i'm the only one on call, not babysitting redis"
  - {bash: "pnpm jobs:drain --once", out: "claimed 3, done 3, failed 0"}
  - agent: |
      Sending now writes a `Job` row and returns in about 80 ms.

      - Failed jobs retry five times with backoff
      - Reminders use the same path
      - The cron doesn't fire in dev, so run `pnpm jobs:drain --once` to process whatever is waiting

      I left the transaction timeout at its default; nothing slow runs inside it any more.

      ## Summary

      **New**
      - `Job` model with `type`, `payload`, `runAt`, `attempts` and `lastError`
      - `src/jobs/drain.ts`, which claims up to 20 rows at a time
      - `/api/cron/drain`, called every minute and protected by the cron secret

      **Changed**
      - `sendInvoice()` issues and enqueues in one commit
      - The invoice page shows "Sending…" until the job finishes, and an error if it gives up

      **Tests**
      - A rolled-back send leaves no job behind
      - Two drains running together never claim the same row
      - A crashed job is picked up again after its lease ends

      One caveat: a crash between the provider accepting a message and us marking the job done would send it twice. The window is a few milliseconds, and I think that's better than losing one.
- day: 15
  turns:
  - user: "copy button next to the invoice number"
  - {edit: src/components/InvoiceHeader.tsx, old: "<h1>{label}</h1>", new: "<h1>{label}</h1><CopyButton value={label} />"}
  - agent: |
      Added a copy button to the invoice header.

      - Clicking copies the formatted number, such as `INV-0212`
      - The icon turns into a check mark for two seconds
      - It has an `aria-label` and is hidden on drafts

      It's the same `CopyButton` that the API keys page uses, so there's no new component. Lint and types pass.
- day: 16
  turns:
  - user: "send-invoice e2e fails maybe 1 in 5 on ci"
  - {bash: "pnpm playwright test send-invoice --repeat-each=30 --workers=4", fails: "6 failed\nlocator.click: Test timeout of 30000ms exceeded.\n<li data-sonner-toast> intercepts pointer events"}
  - agent: |
      I can reproduce it under load: 6 of 30 runs. The "Draft saved" toast covers the **Send** button, and because Playwright's pointer is hovering over it, its dismiss timer pauses forever.

      The quick way to a green build is `retries: 2` in the config. The proper one is to close the toast before clicking anything in that corner.
  - user: "no retries, no sleeps. flaky means broken. fix it properly"
  - agent: |
      Added a `dismissToasts(page)` helper in `e2e/helpers.ts` and called it after each save.

      - 30 of 30 runs pass with the same repeat command
      - Removed two old `waitForTimeout` calls from that spec
      - `retries` stays at 0

      Other specs that save and then click in the bottom right corner could hit this too, though none does today.

      For completeness, here's what I ruled out on the way:

      - **Shared data between workers**: each test creates its own org
      - **A slow first compile**: CI runs against a production build
      - **The request itself**: in the failing traces the click never lands, so nothing reaches the server

      It shows up more on CI because the smaller viewport puts the toast right over the button. No application code changed.
- day: 17
  branch: feat/export
  turns:
  - user: "csv export opens in excel as one column, umlauts mangled. german customer"
  - agent: |
      Two separate Excel habits:

      - Without a byte order mark it reads the file as Windows-1252, so `Müller` becomes `MÃ¼ller`
      - Where the comma is the decimal separator, it expects semicolons between fields

      I added `toExcelCsv()`, which prepends a UTF-8 BOM and picks the delimiter from the org's locale. The invoice export uses it now, with tests for `de-DE` and `en-US`.
  - user: "good. now trials. 14 day trial, no card"
  - {write: src/billing/trial.ts, text: "export const TRIAL_DAYS = 14"}
  - agent: |
      New orgs now get `trialEndsAt` at signup, and a banner counts down the last three days.

      What should happen when it runs out? The simplest option is middleware that redirects every route to `/billing` until they subscribe. That would also cover the public payment pages, unless I exempt them. A read-only mode is a bit more work.
  - user: "read only. never lock anyone out of their own books. export and pay links keep working even if they stop paying us"
- day: 18
  turns:
  - user: "typo on settings, 'Adress'. check for others"
  - {bash: "rg -n -i 'adress|recieve' src", out: "settings/page.tsx:41: Adress\nonboarding/page.tsx:18: recieve"}
  - agent: |
      Fixed two typos:

      - `settings/page.tsx`: "Adress" → "Address"
      - `onboarding/page.tsx`: "recieve" → "receive"

      I also read through the other labels and help text on both pages and found nothing else. Neither string appears in a test selector or a snapshot, so no tests needed updating. The change is text only.
- day: 19
  branch: fix/deliverability
  turns:
  - user: "4 tickets this week, invoices landing in junk"
  - agent: |
      I went through the headers from the tickets:

      - SPF, DKIM and DMARC all pass
      - All four recipients are on Microsoft 365
      - Each message left from the same shared IP, which is currently on a blocklist

      So our DNS and content are fine. The problem is the reputation of the pool we share with other senders, some of them marketing.
  - user: "dedicated ip?"
  - agent: |
      At our volume a dedicated IP would never warm up, and could do worse. The realistic choices:

      a. Ask to be moved to another pool and hope it stays clean
      b. Move to **Postmark**, which keeps transactional mail on separate IPs from bulk mail

      Since everything goes through `src/mail/send.ts`, (b) is about 40 lines plus two DNS records. The templates stay as they are.
  - user: "b"
  - {edit: src/mail/send.ts, old: "resend.emails.send(msg)", new: "postmark.sendEmail(toPostmark(msg))"}
  - agent: |
      Switched over and removed the old SDK.

      - Invoices and reminders use the `outbound` stream
      - Open and link tracking are explicitly off
      - Bounces are posted to `/api/hooks/mail` and shown on the invoice timeline

      You still need to add the DKIM and Return-Path records before merging. The mail tests pass against the mocked client.

      ### Rollout

      1. Add the two records and wait for the domain to show as verified
      2. Set `POSTMARK_SERVER_TOKEN` in staging and production
      3. Send a test invoice to an Outlook mailbox and check where it lands
      4. Merge, then remove the old key once the queue is empty

      Jobs already waiting are safe, since their payloads hold an invoice id and nothing provider-specific. The From and Reply-To addresses are the same as before, so recipients shouldn't notice any difference. I haven't been able to test real delivery from here.
- day: 20
  turns:
  - user: "staging deploy stuck. P3009"
  - {bash: "pnpm prisma migrate status", fails: "Following migration have failed: 0031_payment_index\nCREATE INDEX CONCURRENTLY cannot run inside a transaction block"}
  - agent: |
      `0031_payment_index` has an `ALTER TABLE` followed by `CREATE INDEX CONCURRENTLY`. A multi-statement file runs as one implicit transaction, which Postgres refuses for concurrent builds. Prisma then blocks all later deploys until the failure is resolved.

      Nothing was applied. The fastest fix is `prisma migrate reset` on staging, then a redeploy.
  - user: "NO. never reset staging, sales demo accounts live there"
  - {bash: "pnpm prisma migrate resolve --rolled-back 0031_payment_index", out: "Migration marked as rolled back."}
  - agent: |
      Understood, the data is untouched. Instead I did this:

      1. Marked the failure with `migrate resolve --rolled-back`
      2. Moved the concurrent index into its own migration file, as the only statement
      3. Ran `migrate deploy` again

      Both migrations applied and the index is valid. Production never saw the broken version.
- day: 20
  turns:
  - user: "skeleton for the dashboard while loading"
  - {write: src/app/dashboard/loading.tsx, text: "export default function Loading() { return <DashboardSkeleton /> }"}
  - agent: |
      Added `dashboard/loading.tsx` with a skeleton that mirrors the real layout:

      - Three stat cards across the top
      - A block for the revenue chart
      - Five placeholder rows for recent invoices

      The heights match the loaded components, so nothing jumps when the data arrives. I checked it with network throttling turned on.

      A couple of details: the container has `aria-busy` while it's showing, and the pulse animation is off for people who prefer reduced motion. The greeting and the **New invoice** button don't depend on data, so they render right away.

      No existing components changed, and lint and types pass.
- day: 21
  branch: fix/dashboard-leak
  turns:
  - user: "urgent. user saw someone else's revenue on the dashboard. gone after a minute"
  - agent: |
      Confirmed, and it's ours. `getStats()` is wrapped in `unstable_cache` with the key `['stats']`, and it takes the org from a closure. Closed-over values aren't part of the key, so whoever loads first fills the entry for everyone for 60 seconds.

      The query itself is scoped correctly. Only the three aggregate figures were exposed, with no names.
  - user: "how slow without it"
  - agent: |
      About 45 ms for the largest org, against 4 ms from the cache. So:

      1. Pass `orgId` as an argument so that it becomes part of the key
      2. Remove the cache

      The first keeps the speed, but the same slip is easy to make again and no type or test would catch it. The second costs about 40 ms per dashboard load, which nobody will notice.
  - user: "2. no shared caching of tenant data anywhere. slow query gets an index"
  - agent: |
      Removed it, along with the only other use, in the client picker.

      - Added a test that loads the dashboard as two orgs back to back
      - Per-request `React.cache()` is still in use, since it can't outlive a request

      The cache shipped two days ago, and the logs show 11 orgs may have been served the wrong figures. You'll probably want to write to them.

      ### What else I checked

      - **Route handlers**: every authenticated one is dynamic, and none sets `revalidate`
      - **Response headers**: app pages send `Cache-Control: private, no-store`
      - **Module-level state**: nothing holds query results between requests
      - **Marketing pages**: static, with no customer data

      The new test fails on the previous commit and passes on this one. The fix is ready to merge, and I'd ship it on its own rather than wait for anything else on `main`.
- day: 22
  turns:
  - user: "split InvoiceForm, it's 600 lines"
  - agent: |
      Split `InvoiceForm.tsx` into four files under `components/invoice-form/`:

      - `index.tsx`: form state and submit (140 lines)
      - `ClientSection.tsx`: picker and address preview
      - `LineItems.tsx`: the editable rows
      - `Summary.tsx`: totals and notes

      This is a pure move. Props and markup are the same, and the existing form tests pass unchanged.

      The sections read the form through `useFormContext()`, so there's no prop drilling. The Zod schema and default values moved to `schema.ts` next to them, and I updated the imports in the new and edit pages.

      `LineItems.tsx` is still the largest, at 230 lines. I could pull the single row out into its own component, but it reads fine as it is, so I stopped there.
- day: 23
  branch: fix/double-payment
  turns:
  - user: "invoice for 480 shows 960 paid. card was charged once"
  - {bash: "pnpm tsx scripts/show-invoice.ts INV-0388", out: "payments: 48000 (09:14:02), 48000 (09:14:03)"}
  - agent: |
      There are two `Payment` rows a second apart for one PaymentIntent. We record a payment on both `checkout.session.completed` and `payment_intent.succeeded`. The "already paid?" check normally hides that, but here the two events ran at the same time.

      Stripe also delivers at least once, so a single event type could repeat in the same way.
  - user: "dedupe on event id?"
  - agent: |
      That wouldn't catch this one, because the two events have different ids. The thing that must be unique is the money movement.

      I'd put a **unique index on `providerRef`** (the Stripe object's id), insert with `ON CONFLICT DO NOTHING`, and derive the paid amount from the rows instead of incrementing it. Refunds should follow the same pattern when we handle them.
  - user: "do it"
  - {bash: "pnpm tsx scripts/recompute-balances.ts --dry-run", out: "3 invoices would change"}
  - agent: |
      Done. The migration removes the three duplicate rows and adds the index.

      - Replaying both events in parallel now gives one payment
      - `scripts/recompute-balances.ts` rebuilds the stored amount due from the payment rows; `--dry-run` previews and `--apply` writes

      I've only run the preview. It lists the same three invoices, so it's safe to apply after the deploy.

      ## Summary

      | File | Change |
      |---|---|
      | `src/server/payments.ts` | One `recordPayment()` used by both event handlers |
      | `src/server/balance.ts` | Sums payment rows |
      | `prisma/schema.prisma` | The new constraint |
      | `payments.test.ts` | Parallel, repeated and out-of-order events |

      Manually entered payments have no provider reference, and Postgres allows any number of nulls in the index, so they're unaffected. The receipt email is only queued when a row was really inserted. Nobody was overcharged: this was only ever wrong in our records.
- day: 24
  turns:
  - user: "send job dead for one invoice, 5 attempts"
  - agent: |
      That invoice has a 14 MB scan attached. The provider rejects any message over 10 MB, measured after base64 encoding, and our upload cap predates the switch.

      We can lower the cap to **7 MB per invoice**, which fits once encoded, or keep it and send download links for big files. Links need a new public route with its own access checks.
  - user: "lower it. also reminders, people say we nag their clients"
  - {edit: src/lib/attachments.ts, old: "25 * MB", new: "7 * MB"}
  - agent: |
      The cap is lowered, in both the form and the upload policy.

      On reminders, the data backs them up:

      - 61% of invoices that get the first reminder already have a bank transfer on the way
      - The third reminder almost never leads to a payment

      I could drop the last step, start later, or make the schedule configurable per org.
  - user: "just two. day 5 and day 20. no setting"
  - {edit: src/jobs/reminders.ts, old: "[3, 7, 14]", new: "[5, 20]"}
- day: 25
  turns:
  - user: "tests for formatAddress"
  - {bash: "pnpm vitest run src/lib/address.test.ts", out: "Tests 6 passed"}
  - agent: |
      Added `src/lib/address.test.ts` with six cases:

      - Full US, UK and German addresses
      - A missing second line and a missing region
      - Whitespace-only fields, which are dropped

      All six pass against the current implementation, so `formatAddress()` itself is unchanged. That file now has full branch coverage.

      The cases are table-driven with `it.each`, following the style of the other tests in `src/lib`, so adding a country is one more row. I used explicit expected strings rather than snapshots, to keep the line order easy to review in a diff.
- day: 26
  turns:
  - user: "agency can't finish their initial import, 429s"
  - agent: |
      They're creating about 4,000 invoices through the API and hitting the limiter constantly. Yesterday they started rotating six keys to get around it, which works because we count per key.

      I'd raise the allowance and count per organization, so extra keys don't help. Load tests show we're comfortable up to about 600 a minute from one org.
  - user: "300 a minute per org"
  - {edit: src/api/limit.ts, old: "{ max: 60, by: 'key' }", new: "{ max: 300, by: 'org' }"}
  - agent: |
      Updated the limiter, its tests and the API reference.

      - The 429 response and `Retry-After` are unchanged
      - Their import should now take about 14 minutes

      This took a while to trace because rejected calls leave little behind. I could log the full request body on every 4xx, which would make the next support case much quicker.
  - user: "no. ids only in logs. bodies have names and IBANs in them. same for sentry"
- day: 27
  branch: feat/credit-notes
  turns:
  - user: "start credit notes. own series, CN- prefix"
  - {plan: "1. CreditNote model and counter\n2. Create from an invoice\n3. Apply to the balance\n4. PDF template"}
  - agent: |
      The first two steps are done:

      - A `CreditNote` model linked to the original invoice, with its own counter
      - **Create credit note** copies the lines and lets you reduce quantities

      Before I apply them to balances: if the invoice is already paid, should the excess be refunded to the card, or kept as client credit for the next invoice?
  - user: "don't know. park it until the accountant answers"
  - {todos: {done: ["CreditNote model", "Create from invoice"], open: ["Refund or carry forward (waiting on accountant)", "Apply to balance", "Credit note PDF"]}}
- day: 27
  turns:
  - user: "build broken on main"
  - {bash: "pnpm typecheck", fails: "Summary.tsx(3,24): error TS2307: Cannot find module './MoneyCell'"}
  - agent: |
      A merge left a stale relative import in `invoice-form/Summary.tsx`. The file is one folder deeper now, so `./MoneyCell` no longer resolved.

      - Changed it to `@/components/MoneyCell`
      - Checked the other three files in that folder, which were fine

      The type check and `pnpm build` both succeed again. It's a one-line change.
- day: 28
  turns:
  - user: "pricing page: make the middle card stand out"
  - agent: |
      The **Team** card now has an accent border and a "Most popular" badge, and its button uses the primary style while the other two are outlined. On mobile it moves to the top of the stack.

      I noticed the trial length is hardcoded in the page's subtitle, separately from `TRIAL_DAYS`. They agree at the moment, so I left it.
  - user: "about that. trial conversion is bad. when do converters get their first payment"
  - agent: |
      From the funnel export in `analytics/`:

      - The median time from signup to the first paid invoice is **33 days**, as most people bill on net 30
      - Orgs that have received a payment subscribe four times as often

      So the trial ends before most people have seen money arrive. We could lengthen it, or end it on the first payment, though that is harder to explain.
  - user: "make it 45 days"
  - {edit: src/billing/trial.ts, old: "TRIAL_DAYS = 14", new: "TRIAL_DAYS = 45"}
- day: 29
  turns:
  - user: "right-align the amount columns"
  - {edit: src/components/MoneyCell.tsx, old: "px-3", new: "px-3 text-right tabular-nums"}
  - agent: |
      Amount cells and their headers are now right-aligned in the invoice, client and payment tables.

      - The change is in the shared `MoneyCell`, plus three header cells
      - I added `tabular-nums` so the digits line up from row to row

      I checked desktop and mobile widths, and nothing wraps. Two snapshots were updated for the new classes.
- day: 30
  branch: feat/xero-sync
  turns:
  - user: "xero sync. push only, we're the source of truth"
  - {plan: "1. OAuth connect\n2. Push contacts\n3. Map tax rates\n4. Push invoices and payments"}
  - agent: |
      The connect flow and contact push both work against the demo company.

      - **Settings → Integrations** has a Connect button; tokens are stored encrypted
      - Clients are pushed as contacts by a background job
      - Edits made in Xero are never read back

      Pushing invoices is next. I've written the mapper, but haven't run it against their API yet.

      ### What's in the branch

      - `src/xero/client.ts`: a thin `fetch` wrapper that adds the tenant header
      - `src/xero/contacts.ts`: creates or updates a contact and stores its id on our client
      - `src/xero/invoices.ts`: the untested mapper
      - `XeroConnection` model, one per org

      Xero requires contact names to be unique, so when a name already exists I link to that contact rather than create a second one. Disconnecting removes our tokens and leaves everything on their side in place. All 12 demo clients went across, and a second run changed nothing.
  - user: "try it"
  - {bash: "pnpm tsx scripts/xero-push.ts --demo", fails: "ValidationException: The TaxType code 'VAT19' does not exist"}
  - agent: |
      Xero rejects our tax codes, because each company defines its own. We need a **tax rate mapping** screen, where the user pairs each of our rates with one of theirs.

      Where things stand:
      - **Done:** OAuth, contact push
      - **Next:** the mapping screen, then invoice and payment push
      - **Known gap:** the rotated refresh token isn't saved yet, so connections will drop
  - user: "stop here, tomorrow"
  - {todos: {done: ["Xero OAuth", "Push contacts"], open: ["Tax rate mapping screen", "Save rotated refresh token", "Push invoices and payments"]}}
commits:
- {day: 1, message: "Sum rounded line taxes in invoice totals", paths: [src/lib/totals.ts]}
- {day: 2, message: "Fix lint errors", paths: [src/components/InvoiceTable.tsx, src/lib/filters.ts]}
- {day: 2, message: "Use database sessions instead of JWTs\n\nA bookkeeper removed from an org kept access until the token expired. Session rows can be revoked at once.", paths: [src/auth/config.ts]}
- {day: 3, message: "Render PDFs with react-pdf", paths: [src/pdf/InvoiceDocument.tsx]}
- {day: 3, message: "Register Noto Sans for PDFs", paths: [src/pdf/fonts.ts]}
- {day: 4, message: "Add overdue reminders", paths: [src/jobs/reminders.ts, src/mail/send.ts]}
- {day: 5, message: "Rename InvoiceRow to InvoiceListItem", paths: [src/components/InvoiceListItem.tsx]}
- {day: 5, message: "Add a confirm step to magic links\n\nCorporate mail scanners prefetch every URL and used up the one-time token, so people saw 'link expired' on their first click. Consume tokens on POST only.", paths: [src/app/login/confirm/page.tsx]}
- {day: 6, message: "Allocate invoice numbers from a counter", paths: [src/server/issue.ts]}
- {day: 7, message: "Fix Stripe signature check", paths: [src/app/api/hooks/stripe/route.ts]}
- {day: 8, message: "Add clients empty state", paths: [src/components/ClientsEmpty.tsx]}
- {day: 8, message: "Stop accepting SVG logos\n\nAn SVG can carry scripts, and logos are served from our origin on the public payment page.", paths: [src/server/logo.ts]}
- {day: 9, message: "Add invoice attachments", paths: [src/lib/attachments.ts]}
- {day: 9, message: "Add void action", paths: [src/server/invoices.ts]}
- {day: 10, message: "Add directUrl for migrations", paths: [prisma/schema.prisma]}
- {day: 11, message: "Rate limit the public API", paths: [src/api/limit.ts]}
- {day: 12, message: "Bump minor dependencies", paths: [package.json]}
- {day: 12, message: "Take the minor unit from the currency\n\nYen is a zero-decimal currency, so multiplying by 100 charged a hundred times the amount. Always convert with toMinorUnits().", paths: [src/lib/money.ts]}
- {day: 13, message: "Store issue and due dates without time", paths: [src/lib/dates.ts]}
- {day: 14, message: "Send mail through an outbox", paths: [src/jobs/drain.ts, src/server/send.ts]}
- {day: 15, message: "Add copy button to invoice header", paths: [src/components/InvoiceHeader.tsx]}
- {day: 15, message: "Copy the billing address onto the invoice\n\nJoining to Client rewrote old documents whenever a client moved. Snapshot at issue time and render from the snapshot.", paths: [src/server/issue.ts]}
- {day: 16, message: "Fix flaky send-invoice spec", paths: [e2e/helpers.ts]}
- {day: 17, message: "Make CSV export open in Excel", paths: [src/lib/csv.ts]}
- {day: 17, message: "Add trials", paths: [src/billing/trial.ts]}
- {day: 18, message: "Fix typos", paths: [src/app/settings/page.tsx]}
- {day: 18, message: "Save clients when the VAT check fails to answer\n\nVIES goes down for hours at a time, one member state after another, and that blocked onboarding. Mark the number unverified and recheck nightly.", paths: [src/server/vat.ts]}
- {day: 19, message: "Switch mail provider", paths: [src/mail/send.ts]}
- {day: 19, message: "Speed up dashboard stats", paths: [src/server/stats.ts]}
- {day: 20, message: "Split payment index migration", paths: [prisma/migrations/0032_index/migration.sql]}
- {day: 20, message: "Add dashboard skeleton", paths: [src/app/dashboard/loading.tsx]}
- {day: 21, message: "Remove stats cache", paths: [src/server/stats.ts]}
- {day: 22, message: "Split InvoiceForm", paths: [src/components/invoice-form/index.tsx]}
- {day: 22, message: "Page the invoice list by cursor\n\nBatch-created invoices share a createdAt, so offset pages repeated some rows and skipped others. Order with id as tiebreaker.", paths: [src/server/list.ts]}
- {day: 23, message: "Record each payment once", paths: [src/server/payments.ts]}
- {day: 24, message: "Lower attachment cap", paths: [src/lib/attachments.ts]}
- {day: 24, message: "Send fewer reminders", paths: [src/jobs/reminders.ts]}
- {day: 25, message: "Test formatAddress", paths: [src/lib/address.test.ts]}
- {day: 25, message: "Pin functions to fra1\n\nOur DPA promises EU-only processing, and the default region is in the US.", paths: [vercel.json]}
- {day: 26, message: "Raise API rate limit", paths: [src/api/limit.ts]}
- {day: 27, message: "WIP credit notes", paths: [src/server/credit-notes.ts]}
- {day: 27, message: "Fix stale import", paths: [src/components/invoice-form/Summary.tsx]}
- {day: 28, message: "Highlight Team plan and extend trial", paths: [src/app/pricing/page.tsx, src/billing/trial.ts]}
- {day: 29, message: "Right-align amounts", paths: [src/components/MoneyCell.tsx]}
- {day: 30, message: "Connect to Xero and push contacts", paths: [src/xero/contacts.ts]}
facts:
- {day: 3, type: rules, entry: "Ask before adding a runtime dependency, and say what it adds to the bundle.", cues: "install package; library; npm"}
- {day: 7, type: lessons, entry: "Prisma Decimal values can't cross into Client Components ('Only plain objects can be passed'). Map rows through toInvoiceDto() first.", cues: "serialization; props; RSC"}
- {day: 10, type: rules, entry: "Drop or rename a column in two deploys: stop using it first, migrate in the next release. Old instances keep serving during a rollout.", cues: "schema change; remove field"}
- {day: 12, type: lessons, entry: "For a realistic local database run pnpm db:seed --profile agency (5,000 invoices, 200 clients). The default seed is too small to show slow queries."}
- {day: 16, type: lessons, entry: "vi.useFakeTimers() hangs tests that touch Prisma until they time out. Fake only the clock with toFake: ['Date'].", cues: "vitest; freeze time"}
- {day: 22, type: rules, entry: "No production deploys on the last or first day of a month, when customers do their billing runs.", cues: "release; ship; freeze"}
notes:
- path: digest/wiki/invoice-lifecycle.md
  content: |
    # Invoice lifecycle

    Draft → Issued → Paid, or Issued → Void.

    - "Overdue" and "partly paid" are derived when read. They are not stored statuses.
    - The exchange rate is fixed on the issue date, from the ECB reference rate. Reports use that stored rate.
    - Monthly schedules keep an anchor day and clamp it to short months. Adding a month to the previous run made the 31st drift to the 28th for good.
- path: digest/wiki/releasing.md
  content: |
    # Releasing

    1. Merging to `main` deploys staging.
    2. Run `pnpm smoke --env staging`.
    3. Ship with `pnpm release:promote`, which applies migrations and then deploys production.

    `vercel rollback` restores the code only. Migrations are fixed forward.
