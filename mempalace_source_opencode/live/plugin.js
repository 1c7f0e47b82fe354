// MemPalace for OpenCode 1.14 and later, and OpenCode 2. Written by `mempalace-opencode setup`, and
// replaced at each upgrade. It only passes events, prompts and calls to a Python relay, which does the rest.
import { spawn } from "node:child_process"
import { existsSync } from "node:fs"
import { homedir } from "node:os"
import { dirname, join, resolve } from "node:path"
import { createInterface } from "node:readline"

/**
 * @typedef {{ text?: string, briefing?: string, notice?: string, problem?: string, all_tools?: boolean,
 *   memory_free?: boolean }} Answer
 * @typedef {{ directory: string, project: string, servers: Record<string, object> }} Place
 * @typedef {(session: string, message: string, variant: "info" | "warning") => unknown} Tell
 * @type {{ relay: string[], mcp: string[], replaced: Record<string, string[]>, configFolder: string,
 *   skills: string, skill: { description: string, content: string },
 *   tools: Record<string, { description: string, input: any, uses: string[] }>,
 *   commands: Record<string, { description: string, template: string }>, controls: string[] }}
 */
const SETUP = JSON.parse("{}")
const WAIT_MS = { start: 6000, prompt: 1000, control: 60_000, tool: 3_600_000 }
const TOO_SLOW = {
  problem: "Memory did not answer in time. If that goes on, run `mempalace-opencode doctor`.",
}
const NO_RELAY = {
  problem: `Memory is off: cannot run ${SETUP.relay[0]}. Reinstall mempalace-source-opencode, then run \`mempalace-opencode setup\`.`,
}
// OpenCode 2's background service has the variables of whichever window happened to start it.
const IS_SERVICE = process.argv.includes("--service")
const MEMORY_FREE = !IS_SERVICE && Boolean(process.env.NO_MEMPALACE)

// OpenCode loads this module once, and calls it for each project folder.
/** @type {Map<number, (answer: Answer) => void>} */
const waiting = new Map()
/** Undefined until the worker has given one. @type {Map<string, string | undefined>} */
const briefings = new Map()
/** For each subagent, the conversation that it works for. @type {Map<string, string>} */
const owners = new Map()
const memoryFree = new Set()
const problemsTold = new Set()
/** @type {import("node:stream").Writable | undefined} */
let relay
let lastId = 0

function startRelay() {
  // Detached, it outlives OpenCode for long enough to pass on the last turn.
  const options = { detached: true, windowsHide: true, cwd: homedir() }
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

const ownerOf = (/** @type {string} */ session) => owners.get(session) ?? session

/** @param {string} session @param {{ undone?: string, compacted?: boolean }} [change] */
const capture = (session, change) => void ask({ ask: "capture", session, ...change }, WAIT_MS.prompt)

/** @param {Place} place @param {string} session @param {string} name */
async function control(place, session, name, argument = "") {
  const answer = await ask({ ask: "control", ...place, session, name, argument }, WAIT_MS.control)
  if (name === "mempalace-forget") briefings.clear()
  return answer.notice ?? `/${name} did NOT take effect. ${answer.problem}`
}

/** Takes a memory-free run's conversation off the record. If it cannot, the prompt must not be stored. */
async function isMemoryFree(
  /** @type {Place} */ place,
  /** @type {Tell} */ tell,
  session = "",
  since = Date.now(),
) {
  if (!MEMORY_FREE && !IS_SERVICE) return false
  const request = { ask: "begin", ...place, session, since, program: IS_SERVICE ? process.execPath : "" }
  const { memory_free, notice, problem } = await ask(request, MEMORY_FREE ? WAIT_MS.control : WAIT_MS.start)
  if (problem && (MEMORY_FREE || memory_free)) throw Error(`MemPalace cannot honour NO_MEMPALACE. ${problem}`)
  const isNews = !memoryFree.has(session) && !owners.has(session)
  memoryFree[memory_free ? "add" : "delete"](session)
  if (notice && isNews) await tell(session, notice, "warning")
  return memory_free
}

/** The passages for a prompt. Each answer also brings the briefing, which seldom changes. */
async function recall(
  /** @type {Place} */ place,
  /** @type {Tell} */ tell,
  session = "",
  message = "",
  prompt = "",
) {
  if (owners.has(session)) return ""
  const first = !briefings.has(session)
  const request = { ask: "recall", ...place, session, message, prompt }
  if (/^\[\/mempalace-/.test(prompt)) request.prompt = ""
  const answer = await ask(request, first ? WAIT_MS.start : WAIT_MS.prompt)
  briefings.set(session, answer.briefing ?? briefings.get(session))
  if (answer.notice) await tell(session, answer.notice, "info")
  if (answer.problem && message && !problemsTold.has(answer.problem) && (first || answer !== TOO_SLOW)) {
    problemsTold.add(answer.problem)
    await tell(session, answer.problem, "warning")
  }
  return answer.text ?? ""
}

/** Some model servers reject a second system entry, so the briefing joins the one that is there. */
async function briefed(/** @type {Place} */ place, /** @type {string} */ session, system = "") {
  if (!briefings.has(session)) await recall(place, () => {}, session)
  return [system, briefings.get(session)].filter(Boolean).join("\n\n")
}

/**
 * The user's permission rules for MemPalace's own tools also hold for the tools of ours that use them.
 * @param {Place} place @param {string} session @param {string} tool @param {any} input
 * @param {(permission: string) => unknown} askUser
 */
async function call(place, session, tool, input, askUser) {
  const named =
    tool === "mempalace_tools" && input?.name && input.arguments
      ? [`mempalace_${`${input.name}`.replace(/^(mempalace_)+/, "")}`]
      : []
  for (const server of new Set(["mempalace", ...Object.keys(place.servers)]))
    for (const used of [...SETUP.tools[tool].uses, ...named]) await askUser(`${server}_${used}`)
  const request = { ask: "call", ...place, session: ownerOf(session), tool, arguments: input ?? {} }
  const { text, problem } = await ask(request, WAIT_MS.tool)
  return text ?? `Error: ${problem}`
}

/** Throws if a tool of an MCP server would write what must not be kept. */
async function permit(/** @type {Place} */ place, /** @type {string} */ session, /** @type {string} */ tool) {
  if (!/.mempalace_/.test(tool)) return
  const answer = await ask({ ask: "permit", ...place, session: ownerOf(session), tool }, WAIT_MS.control)
  if (answer.problem && answer !== NO_RELAY) throw Error(answer.problem)
}

/** The user's MCP entries that may be MemPalace's. @param {[string, any][]} entries */
const usersServers = (entries) => entries.filter(([, { command }]) => /mempalace/i.test(`${command}`))

/** The MCP entries to set, given the user's own. @param {[string, any][]} entries @param {unknown} timeout */
function ourServers(entries, timeout, allTools = false) {
  if (!existsSync(SETUP.mcp[0])) return []
  const replaced = entries.filter(([name, { command }]) => `${SETUP.replaced[name]}` === `${command ?? ""}`)
  const added = allTools && !replaced.length && !entries.some(([name]) => name === "mempalace")
  return [
    ...replaced.map(([name, entry]) => [name, { timeout, ...entry, command: [...SETUP.mcp, name] }]),
    ...(added ? [["mempalace", { timeout, type: "local", command: [...SETUP.mcp, ""] }]] : []),
  ]
}

/** OpenCode 1 lets a plugin's skill or tool displace the user's, so we look for theirs where it does. */
function usersOwn(/** @type {string} */ directory, /** @type {string[]} */ ...files) {
  const roots = [homedir(), directory]
  for (let up = directory; dirname(up) !== up; up = dirname(up)) roots.push(dirname(up))
  const homes = roots.flatMap((root) => [".opencode", ".claude", ".agents"].map((name) => join(root, name)))
  homes.push(SETUP.configFolder, process.env.OPENCODE_CONFIG_DIR || SETUP.configFolder)
  return homes.some((home) => files.some((file) => existsSync(resolve(home, file))))
}

/** OpenCode 1. @type {import("@opencode-ai/plugin").Plugin} */
async function server({ client, directory, project }) {
  // With OPENCODE_CONFIG_DIR it finds two copies of this file.
  const shared = /** @type {any} */ (globalThis)
  shared.mempalaceCopy ??= import.meta.url
  if (shared.mempalaceCopy !== import.meta.url) return {}
  const isRun = process.argv.includes("run")
  /** @type {Tell} */
  const tell = (_, message, variant) => {
    const body = { title: "MemPalace", message, variant, duration: variant === "info" ? 5000 : 15_000 }
    if (isRun) console.error(`MemPalace: ${message}`)
    else client.tui.showToast({ body }).catch(() => {})
  }
  /** @type {Place} */
  const place = { directory, project: project.id, servers: {} }
  const busy = new Set()
  /** @type {import("@opencode-ai/plugin").Hooks} */
  const withoutMemory = {
    async config({ mcp = {} }) {
      for (const [, entry] of usersServers(Object.entries(mcp))) entry.enabled = false
    },
    async event({ event: { type, properties } }) {
      if (type !== "session.created") return
      if (properties.info.parentID) owners.set(properties.info.id, ownerOf(properties.info.parentID))
      // A shell command is stored without a prompt.
      await isMemoryFree(place, tell, properties.info.id, properties.info.time.created).catch(() => {})
    },
    async "chat.message"({ sessionID }, { message }) {
      await isMemoryFree(place, tell, sessionID, message.time.created)
    },
    "tool.execute.before": ({ sessionID, tool }) => permit(place, sessionID, tool),
  }
  if (MEMORY_FREE) return withoutMemory
  const started = ask({ ask: "start" }, WAIT_MS.start)
  const tools = Object.entries(SETUP.tools).filter(
    ([name]) =>
      !usersOwn(directory, ...["tool", "tools"].flatMap((at) => [`${at}/${name}.js`, `${at}/${name}.ts`])),
  )
  let controls = SETUP.controls
  return {
    async config(
      /** @type {import("@opencode-ai/plugin").Config & { skills?: { paths?: string[] } }} */ config,
    ) {
      const entries = Object.entries(config.mcp ?? {})
      place.servers = Object.fromEntries(usersServers(entries))
      const ours = ourServers(entries, WAIT_MS.tool, (await started).all_tools)
      config.mcp = { ...config.mcp, ...Object.fromEntries(ours) }
      config.command = { ...SETUP.commands, ...config.command }
      controls = controls.filter((name) => config.command?.[name].template === SETUP.commands[name].template)
      const paths = config.skills?.paths ?? []
      const listed = paths.map((path) => resolve(directory, path.replace(/^~(?=\/)/, homedir)))
      if (!usersOwn(directory, ...["skill", "skills", ...listed].map((at) => `${at}/mempalace/SKILL.md`)))
        config.skills = { ...config.skills, paths: [...paths, SETUP.skills] }
    },
    async event({ event: { type, properties } }) {
      if (type === "session.created" && properties.info.parentID)
        owners.set(properties.info.id, ownerOf(properties.info.parentID))
      if (type === "session.status" && properties.status.type !== "idle") busy.add(properties.sessionID)
      if (type === "session.idle") busy.delete(properties.sessionID)
      if (type === "session.idle") capture(properties.sessionID)
      if (type === "session.compacted") capture(properties.sessionID, { compacted: true })
      if (type === "session.deleted") capture(properties.info.id)
      // An undo, a fork and a new title end no turn.
      if (type === "session.updated" && !busy.has(properties.info.id))
        capture(properties.info.id, { undone: properties.info.revert?.messageID })
    },
    // Here every command ends in a prompt. The person sees the `ignored` part, and the model the synthetic one.
    async "command.execute.before"({ command, sessionID, arguments: argument }, { parts }) {
      if (!controls.includes(command)) return
      const notice = await control(place, sessionID, command, argument)
      if (isRun) tell(sessionID, notice, "info")
      const text = "MemPalace has dealt with this command and shown the user the outcome. Answer it with: OK."
      /** @type {any[]} */
      const shown = [{ text: `[/${command}]` }, { text: notice, ignored: true }, { text, synthetic: true }]
      parts.splice(0, parts.length, ...shown.map((part) => ({ type: "text", ...part })))
    },
    async "chat.message"({ sessionID }, { message, parts }) {
      // Another plugin's notice starts no turn.
      if (parts.every((part) => part.type === "text" && part.ignored)) return
      busy.add(sessionID)
      const words = parts.flatMap((part) =>
        part.type === "text" && !part.synthetic && !part.ignored ? [part.text] : [],
      )
      const text = await recall(place, tell, sessionID, message.id, words.join("\n"))
      // Stored with the message, so that later requests repeat it byte for byte. Parts are ordered by id.
      const id = `${parts.at(-1)?.id}r`
      if (text) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true })
    },
    async "experimental.chat.system.transform"({ sessionID }, { system }) {
      if (sessionID && !system[0]?.startsWith("You are a title generator"))
        system[0] = await briefed(place, sessionID, system[0])
    },
    "tool.execute.before": withoutMemory["tool.execute.before"],
    // `args` takes optional arguments only from Zod, which may not be installed.
    async "tool.definition"({ toolID }, definition) {
      const input = tools.find(([name]) => name === toolID)?.[1].input
      if (input && "jsonSchema" in definition) definition.jsonSchema = input
      else if (input) definition.description += ` Arguments: ${JSON.stringify(input.properties)}`
    },
    tool: Object.fromEntries(
      tools.map(([name, { description }]) => [
        name,
        {
          description,
          args: {},
          execute: (input, context) =>
            call(place, context.sessionID, name, input, (permission) =>
              context.ask({ permission, patterns: ["*"], always: ["*"], metadata: {} }),
            ),
        },
      ]),
    ),
  }
}

const CHANGES = /^session\.(execution\.(?!started)|revert\.|renamed|forked|moved|deleted)/
// The person sees a notice's description. This is its text, which we keep from the model.
const NOTICE = "MemPalace has shown the user a notice. It needs nothing from you."

/** OpenCode 2. @type {import("@opencode/plugin/promise/plugin").Plugin["setup"]} */
async function setup(ctx) {
  if (!ctx.session?.hook) return // OpenCode 1.17 and later call this too.
  /** @type {Tell} */
  const tell = (sessionID, message) =>
    ctx.session
      .synthetic({ sessionID, text: NOTICE, description: `MemPalace: ${message}`, resume: false })
      .catch(() => {})
  /** @type {Place} */
  const place = { directory: ctx.location.directory, project: ctx.location.project.id, servers: {} }
  const { all_tools } = MEMORY_FREE ? {} : await ask({ ask: "start" }, WAIT_MS.start)
  await ctx.session.hook("prompt", async (event) => {
    if (await isMemoryFree(place, tell, event.sessionID)) return
    // As metadata it is stored with the message, but not shown as the user's words.
    const mempalace = await recall(place, tell, event.sessionID, event.messageID, event.prompt.text)
    if (mempalace) event.metadata = { ...event.metadata, mempalace }
  })
  /** @param {import("@opencode/plugin/promise/session").SessionContext} request */
  const remind = async ({ sessionID, system, messages, tools }) => {
    // A last one stays, since some providers refuse a request that ends with the model's own words.
    const said = messages.filter(
      ({ content: [part] }, index) => !(part?.type === "text" && part.text === NOTICE && messages[index + 1]),
    )
    messages.splice(0, messages.length, ...said)
    if (MEMORY_FREE || memoryFree.has(ownerOf(sessionID))) {
      for (const name of Object.keys(SETUP.tools)) delete tools[name]
      return
    }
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
  await ctx.tool.hook("execute.before", ({ sessionID, tool }) => permit(place, sessionID, tool))
  await ctx.mcp.transform((servers) => {
    const entries = [...servers.list()]
    place.servers = Object.fromEntries(usersServers(entries))
    if (MEMORY_FREE) for (const name of Object.keys(place.servers)) servers.remove(name)
    else
      for (const [name, entry] of ourServers(entries, { execution: WAIT_MS.tool }, all_tools))
        servers.set(name, entry)
  })
  const stop = new AbortController()
  const listen = async () => {
    for await (const event of ctx.event.subscribe({ signal: stop.signal })) {
      if (event.type === "session.created" && event.data.parentID)
        owners.set(event.data.sessionID, ownerOf(event.data.parentID))
      if (MEMORY_FREE) {
        if (event.type === "session.created")
          isMemoryFree(place, tell, event.data.sessionID, event.created).catch(() => {})
      } else if (event.type === "session.revert.staged")
        capture(event.data.sessionID, { undone: event.data.revert.messageID })
      else if (event.type === "session.compaction.ended") capture(event.data.sessionID, { compacted: true })
      else if (CHANGES.test(event.type) && "sessionID" in event.data) capture(`${event.data.sessionID}`)
    }
  }
  listen().catch(() => {})
  if (!MEMORY_FREE) await offer(ctx, place, tell)
  return () => stop.abort()
}

/** OpenCode 2's skill, commands and tools. @param {Parameters<typeof setup>[0]} ctx @param {Place} place @param {Tell} tell */
async function offer(ctx, place, tell) {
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
          if (!SETUP.controls.includes(name))
            await ctx.session.prompt({ ...prompt, sessionID, text, delivery })
          else await tell(sessionID, await control(place, sessionID, name, prompt.text), "info")
        },
      })
  })
  await ctx.tool.transform((tools) => {
    for (const [name, { description, input }] of Object.entries(SETUP.tools))
      if (!tools.get(name))
        tools.add({
          name,
          description,
          input,
          options: { codemode: false },
          execute: async (given, { sessionID, agent }) => ({
            content: await call(place, sessionID, name, given, (action) =>
              ctx.permission.assert({ sessionID, agent, action, resources: ["*"], save: ["*"] }),
            ),
          }),
        })
  })
}

export default { id: "mempalace-source-opencode", server, setup }
