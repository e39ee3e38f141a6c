// The page in a real browser. Needs chromium on PATH.
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startPage, walk } from "../unit/inspect/page/world.js";

let browser;
beforeAll(async () => {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  // The browser looks no name up, whatever it would like to fetch for itself.
  browser = await chromium.launch({
    executablePath,
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
});
afterAll(() => browser?.close());

async function open(admin, options = {}) {
  const page = await browser.newPage(options);
  onTestFinished(() => page.close());
  const complaints: string[] = [];
  page.on("console", (message) => complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("request", (request) => request.url().includes(admin) || complaints.push(request.url()));
  await page.goto(`http://${admin}/`);
  await page.waitForSelector(".tile");
  return { page, complaints };
}

test("shows the leaks, filters the verdicts and explains a name", async () => {
  const { admin, address } = await startPage();
  for (const name of ["etcd-7", "etcd-8", "example.com"]) await walk(address, name);
  const { page, complaints } = await open(admin);
  expect(await page.isVisible("#audit")).toBe(false);
  expect(await page.innerText("#leaks tbody tr")).toMatch(/^etcd-\*\s+cluster-name\s+127\.0\.0\.1\s+2\s*$/);
  expect(await page.innerText("#legend")).toMatch(/Leaks stopped\s*5/);
  expect(await page.locator("#chart rect.denied").count()).toBe(1);
  await page.click("text=By client");
  expect(await page.innerText("#leaks tbody tr")).toMatch(/^127\.0\.0\.1[^]*etcd-\*[^]*5\s*$/);

  await page.fill("#filter", "DENIED public");
  expect(await page.locator("#recent .name").allInnerTexts()).toEqual(["example.com.home.net"]);
  await page.click("#recent .name");
  await page.waitForSelector(".steps");
  expect(await page.inputValue("#name")).toBe("example.com");
  expect(await page.innerText(".results")).toContain("A 192.0.2.1");
  expect(await page.innerText("#explanation pre")).toBe("--allow 'example.com.home.net'");
  expect(complaints).toEqual([]);

  await page.fill("#name", "a..b");
  await page.click("button.primary");
  expect(await page.innerText("#explanation .alert")).toContain("is not a domain name");
});

test("leads with the audit, shows markup in a name as text, and fits a phone in the dark", async () => {
  const name = `<b>bold<i>&amp;.${"x".repeat(63)}.${"y".repeat(63)}.home.net.home.net`;
  const { admin, ask } = await startPage({ firewall: "audit" }, { [name]: ["A 192.0.2.9"] });
  await ask(name);
  const { page, complaints } = await open(admin, { colorScheme: "dark", viewport: { width: 360, height: 700 } });
  expect(await page.locator("main > section:visible").first().innerText()).toMatch(
    /^Can I enforce\?\s+Not yet: 1 name/,
  );
  expect(await page.locator(".name").allInnerTexts()).toEqual([name, name, name]);
  expect(await page.locator(".name *").count()).toBe(0);
  expect(await page.innerText("#audit pre")).toContain(String.raw`- '\060b\062bold`);
  expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(360);

  const background = () => page.evaluate("getComputedStyle(document.body).backgroundColor");
  const dark = await background();
  await page.emulateMedia({ colorScheme: "light" });
  expect([dark, await background()]).toEqual(["rgb(14, 19, 24)", "rgb(244, 246, 248)"]);
  expect(complaints).toEqual([]);
});

test("takes the token as a password, and says so when the proxy has gone", async () => {
  const { admin, proxy } = await startPage({ adminToken: "open-sesame" });
  const { page } = await open(admin, { httpCredentials: { username: "any", password: "open-sesame" } });
  expect(await page.innerText("#leaks")).toBe("No leak has been seen.");
  await proxy.close(0);
  await page.waitForSelector("#problem");
  expect(await page.innerText("#problem")).toContain("does not answer");
});
