// MemPalace for OpenCode 1.14 and later, and OpenCode 2. Written by `mempalace-opencode setup`, and
// replaced at each upgrade. It only passes events and prompts to a Python relay, which does the rest.
import { spawn } from "node:child_process"
import { existsSync } from "node:fs"
import { homedir } from "node:os"
import { dirname, join, resolve } from "node:path"
import { createInterface } from "node:readline"

/**
 * @typedef {{ text?: string, briefing?: string, problem?: string }} Answer
 * @typedef {{ directory: string, project: string, tell: (problem: string, session: string) => unknown }} Place
 * @type {{ relay: string[], mcp: string[], replaced: Record<string, string[]>, configFolder: string,
 *   skills: string, skill: { description: string, content: string },
 *   commands: Record<string, { description: string, template: string }> }}
 */
const SETUP = JSON.parse("{}")
const WAIT_MS = { firstPrompt: 6000, prompt: 1000, filing: 60_000 }
const TOOL = "mempalace_mine_session"
const TOOL_FILES = ["tool", "tools"].flatMap((folder) => [`${folder}/${TOOL}.js`, `${folder}/${TOOL}.ts`])
const TOOL_HELP = "File this conversation in MemPalace now. Finished turns are filed without this."
const TOO_SLOW = {
  problem: "Memory did not answer in time. If that goes on, run `mempalace-opencode doctor`.",
}
const NO_RELAY = {
  problem: `Memory is off: cannot run ${SETUP.relay[0]}. Reinstall mempalace-source-opencode, then run \`mempalace-opencode setup\`.`,
}

// OpenCode loads this module once, and calls it for each project folder.
/** @type {Map<number, (answer: Answer) => void>} */
const waiting = new Map()
/** @type {Map<string, string>} */
const briefings = new Map()
const subagents = new Set()
const problemsTold = new Set()
/** @type {import("node:stream").Writable | undefined} */
let relay
let lastId = 0

function startRelay() {
  // Detached, it outlives OpenCode for long enough to pass on the last turn.
  const options = { detached: process.platform !== "win32", windowsHide: true, cwd: homedir() }
  const child = spawn(SETUP.relay[0], SETUP.relay.slice(1), { ...options, stdio: ["pipe", "pipe", "ignore"] })
  const gone = () => {
    if (relay !== child.stdin) return
    relay = undefined
    for (const settle of waiting.values()) settle(NO_RELAY)
  }
  child.on("error", gone).on("exit", gone).unref()
  child.stdin.on("error", gone)
  createInterface({ input: child.stdout }).on("line", (line) => {
    const answer = line.startsWith('{"id"') ? JSON.parse(line) : {}
    waiting.get(answer.id)?.(answer)
  })
  return child.stdin
}

/** Never fails, and never takes longer than `wait`. @returns {Promise<Answer>} */
function ask(/** @type {object} */ request, /** @type {number} */ wait) {
  const id = ++lastId
  return new Promise((settle) => {
    waiting.set(id, settle)
    setTimeout(settle, wait, TOO_SLOW).unref()
    relay ??= startRelay()
    relay.write(`${JSON.stringify({ id, deadline: Date.now() + wait, ...request })}\n`)
  })
    .catch(() => NO_RELAY)
    .finally(() => waiting.delete(id))
}

const warmUp = () => void ask({ ask: "status" }, WAIT_MS.prompt)

/** @param {string} session @param {string} [undone] */
const capture = (session, undone) => void ask({ ask: "capture", session, undone }, WAIT_MS.prompt)

async function mineSession(/** @type {string} */ session) {
  const { text, problem } = await ask({ ask: "capture", session, wait: true }, WAIT_MS.filing)
  return text ?? problem ?? ""
}

/** The passages for a prompt. A conversation's first call also fixes its briefing. */
async function recall(/** @type {Place} */ place, /** @type {string} */ session, message = "", prompt = "") {
  if (subagents.has(session)) return ""
  const first = !briefings.has(session)
  const request = {
    ask: "recall",
    session,
    message,
    prompt,
    directory: place.directory,
    project: place.project,
  }
  const answer = await ask(request, first ? WAIT_MS.firstPrompt : WAIT_MS.prompt)
  if (!briefings.has(session)) briefings.set(session, answer.briefing ?? "")
  if (answer.problem && !problemsTold.has(answer.problem) && (first || answer !== TOO_SLOW)) {
    problemsTold.add(answer.problem)
    Promise.resolve(place.tell(answer.problem, session)).catch(() => {})
  }
  return answer.text ?? ""
}

/** Some model servers reject a second system entry, so the briefing joins the one that is there. */
async function briefed(/** @type {Place} */ place, /** @type {string} */ session, system = "") {
  if (!briefings.has(session)) await recall(place, session)
  return [system, briefings.get(session)].filter(Boolean).join("\n\n")
}

/** The MCP entries to set, given the user's own. @param {[string, any][]} entries */
function ourServers(entries) {
  if (!existsSync(SETUP.mcp[0])) return []
  const replaced = entries.filter(([name, { command }]) => `${SETUP.replaced[name]}` === `${command ?? ""}`)
  const added = replaced.length || entries.some(([name]) => name === "mempalace") ? [] : [["mempalace", {}]]
  return [...replaced, ...added].map(([name, entry]) => [
    name,
    { ...entry, type: "local", command: SETUP.mcp },
  ])
}

/** OpenCode 1 lets a plugin's skill or tool displace the user's, so we look for theirs where it does. */
function usersOwn(/** @type {string} */ directory, /** @type {string[]} */ ...files) {
  const roots = [homedir(), directory]
  for (let up = directory; dirname(up) !== up; up = dirname(up)) roots.push(dirname(up))
  const homes = roots.flatMap((root) => [".opencode", ".claude", ".agents"].map((name) => join(root, name)))
  return [SETUP.configFolder, ...homes].some((home) => files.some((file) => existsSync(resolve(home, file))))
}

/** OpenCode 1. @type {import("@opencode-ai/plugin").Plugin} */
async function server({ client, directory, project }) {
  /** @type {Place["tell"]} */
  const tell = (message) =>
    process.argv.includes("run")
      ? console.error(`MemPalace: ${message}`)
      : client.tui.showToast({ body: { title: "MemPalace", message, variant: "warning", duration: 15_000 } })
  const place = { directory, project: project.id, tell }
  const busy = new Set()
  warmUp()
  return {
    async config(
      /** @type {import("@opencode-ai/plugin").Config & { skills?: { paths?: string[] } }} */ config,
    ) {
      config.mcp = { ...config.mcp, ...Object.fromEntries(ourServers(Object.entries(config.mcp ?? {}))) }
      config.command = { ...SETUP.commands, ...config.command }
      const paths = config.skills?.paths ?? []
      const listed = paths.map((path) => resolve(directory, path.replace(/^~(?=\/)/, homedir)))
      if (!usersOwn(directory, ...["skill", "skills", ...listed].map((at) => `${at}/mempalace/SKILL.md`)))
        config.skills = { ...config.skills, paths: [...paths, SETUP.skills] }
    },
    async event({ event: { type, properties } }) {
      if (type === "session.created" && properties.info.parentID) subagents.add(properties.info.id)
      if (type === "session.status" && properties.status.type !== "idle") busy.add(properties.sessionID)
      if (type === "session.idle") busy.delete(properties.sessionID)
      if (type === "session.idle" || type === "session.compacted") capture(properties.sessionID)
      if (type === "session.deleted") capture(properties.info.id)
      // An undo, a fork and a new title end no turn.
      if (type === "session.updated" && !busy.has(properties.info.id))
        capture(properties.info.id, properties.info.revert?.messageID)
    },
    async "chat.message"({ sessionID }, { message, parts }) {
      busy.add(sessionID)
      const words = parts.flatMap((part) => (part.type === "text" && !part.synthetic ? [part.text] : []))
      const text = await recall(place, sessionID, message.id, words.join("\n"))
      // Stored with the message, so that later requests repeat it byte for byte. Parts are ordered by id.
      const id = `${parts.at(-1)?.id}r`
      if (text) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true })
    },
    async "experimental.chat.system.transform"({ sessionID }, { system }) {
      if (sessionID && !system[0]?.startsWith("You are a title generator"))
        system[0] = await briefed(place, sessionID, system[0])
    },
    tool: usersOwn(directory, ...TOOL_FILES)
      ? {}
      : { [TOOL]: { description: TOOL_HELP, args: {}, execute: (_, call) => mineSession(call.sessionID) } },
  }
}

const CHANGES = /^session\.(execution\.(?!started)|revert\.|compaction\.ended|renamed|forked|moved|deleted)/

/** OpenCode 2. @type {import("@opencode/plugin/promise/plugin").Plugin["setup"]} */
async function setup(ctx) {
  if (!ctx.session?.hook) return // OpenCode 1.17 and later call this too.
  // The user sees the description. The model sees the text, and must not set about the repair.
  const text = "MemPalace has shown the user a notice. It needs nothing from you."
  /** @type {Place["tell"]} */
  const tell = (problem, sessionID) =>
    ctx.session.synthetic({ sessionID, text, description: `MemPalace: ${problem}`, resume: false })
  const place = { directory: ctx.location.directory, project: ctx.location.project.id, tell }
  warmUp()
  await ctx.session.hook("prompt", async (event) => {
    // As metadata it is stored with the message, but not shown as the user's words.
    const mempalace = await recall(place, event.sessionID, event.messageID, event.prompt.text)
    if (mempalace) event.metadata = { ...event.metadata, mempalace }
  })
  /** @param {import("@opencode/plugin/promise/session").SessionRequest} request */
  const remind = async ({ sessionID, system, messages }) => {
    const last = system.pop()
    system.push({ ...last, type: "text", text: await briefed(place, sessionID, last?.text) })
    for (const [index, message] of messages.entries()) {
      const text = message.metadata?.mempalace
      if (text && message.role === "user")
        messages[index] = { ...message, content: [...message.content, { type: "text", text: `\n\n${text}` }] }
    }
  }
  await ctx.session.hook("context", remind)
  await ctx.session.hook("compaction", remind)
  await ctx.mcp.transform((servers) => {
    for (const [name, entry] of ourServers([...servers.list()])) servers.set(name, entry)
  })
  await ctx.skill.transform((skills) => {
    const skill = { id: "mempalace", name: "mempalace", path: join(SETUP.skills, "mempalace", "SKILL.md") }
    if (!skills.get("mempalace")) skills.add(/** @type {any} */ ({ ...skill, ...SETUP.skill }))
  })
  await ctx.command.transform((commands) => {
    for (const [name, { description, template }] of Object.entries(SETUP.commands))
      commands.add({
        name,
        description,
        async execute({ sessionID, prompt, delivery }) {
          const text = template.replace("$ARGUMENTS", () => prompt.text).trim()
          await ctx.session.prompt({ ...prompt, sessionID, text, delivery })
        },
      })
  })
  await ctx.tool.transform((tools) => {
    if (tools.get(TOOL)) return
    tools.add({
      name: TOOL,
      description: TOOL_HELP,
      options: { codemode: false },
      input: { type: "object", properties: {} },
      execute: async (_, { sessionID }) => ({ content: await mineSession(sessionID) }),
    })
  })
  const stop = new AbortController()
  const listen = async () => {
    for await (const event of ctx.event.subscribe({ signal: stop.signal })) {
      if (event.type === "session.created" && event.data.parentID) subagents.add(event.data.sessionID)
      if (event.type === "session.revert.staged") capture(event.data.sessionID, event.data.revert.messageID)
      else if (CHANGES.test(event.type) && "sessionID" in event.data) capture(`${event.data.sessionID}`)
    }
  }
  listen().catch(() => {})
  return () => stop.abort()
}

export default { id: "mempalace-source-opencode", server, setup }
