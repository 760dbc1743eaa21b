//! The words around a name that say what is wanted of it. Each list has English first, and then other languages.

pub const USING: &str = "use, using, utilize, utilise, utilizing, utilising, leverage, leveraging, employ, call, invoke, try, \
    usa, usar, usando, úsalo, utiliza, utilizar, utilizando, utilice, llama, chame, utilisez, utiliser, utilisant, appelle, \
    essaie, utilizza, utilizzare, utilizzando, folosește, foloseste, nutze, nutz, nutzen, benutze, benutz, benutzen, \
    verwende, verwenden, gebruik, använd, brug, bruk, käytä, użyj, uzyj, używając, skorzystaj, použij, használd, \
    используй, используйте, использовать, используя, воспользуйся, юзай, вызови, попробуй, використай, використовуй, \
    kullan, kullanarak, gunakan, pakai, dùng, dụng, استخدم, ใช้";
/// These follow the name in languages that put the verb last.
pub const USING_AFTER: &str =
    "nutzen, benutzen, verwenden, einsetzen, gebruiken, kullan, kullanarak, use karo, use karke, use kar, استفاده";
pub const ASKING: &str = "ask, consult, have, let, pregunta, pregúntale, consulta, pergunte, consulte, demande, chiedi, \
    frag, frage, vraag, zapytaj, спроси, попроси, запитай";
pub const BY_MEANS_OF: &str = "with, via, through, thru, con, com, mediante, través, através, pelo, avec, tramite, mit, über, per, \
    przez, pomocą, через, помощью, допомогою, dengan, bằng";
pub const PLACES: &str = "in, on, to, from, at, against, en, em, no, na, dans, sur, su, nel, bei, im, w, в, из, у";
pub const ADDRESSES: &str = "can you, could you, are you able, you have";
pub const QUESTIONS: &str = "what, who, which, where, why, how, whether, about";
/// Unlike "with", these say that a service is the way to something, and not a party to it.
pub const BY_WAY_OF: &str = "via, through, thru, mediante, tramite, przez, через";
pub const SIGNING_IN: &str = "login, log in, signin, sign in, signup, sign up, auth, oauth, sso";
pub const OFFERS: &str = "lets you, can help, gives you";
/// What people want of a tool, and seldom of the things with which they build.
pub const LOOKING: &str = "check, look, lookup, see, find, search, research, query, inspect, verify, validate, confirm, \
    test, debug, investigate, review, explore, read, fetch, get, pull, list, count, show, open, browse, navigate, visit, \
    screenshot, capture, extract, scrape, crawl, reproduce, analyze, analyse, examine, refer, grab, according, \
    busca, buscar, busque, revisa, revisar, comprueba, verifica, verificar, verifique, consultar, pesquise, pesquisar, \
    procure, ver, veja, mira, teste, testar, prueba, cherche, chercher, vérifie, vérifier, regarde, cerca, controlla, \
    prüfe, prüfen, suche, such, suchen, schau, nachschauen, testen, zoek, sprawdź, sprawdzić, \
    проверь, проверить, найди, найти, поищи, посмотри, посмотреть, открой, перевір, \
    查, 看, 搜, 检, 檢, 测试, 測試, 调试, 验证, 打开, 获取, 確認, 調べ, 調査, 検索, 検証, 取得, 見て, 확인, 조회, 검색, 찾아, 조사, 테스트";

/// These may stand between a cue and the name.
pub const FILLERS: &str = "the, a, an, your, ur, my, our, this, that, new, both, also, just, only, again, please, pls, \
    available, connected, installed, official, local, such, called, named, of, \
    el, la, los, las, tu, al, del, o, os, as, seu, do, da, de, le, les, du, ton, à, il, lo, di, \
    den, das, die, der, dem, deinen, von, bitte, dafür, dazu, mal, doch, auch, het, z, пожалуйста";
/// These say that a name is a server's, though less surely than "MCP" does.
pub const SERVERS: &str = "server, servers, tool, tools, connector, connectors, plugin, integration, servidor, herramienta, \
    herramientas, conector, ferramenta, ferramentas, serveur, outil, loutil, outils, connecteur, strumento, werkzeug, \
    serwera, сервер, сервера, инструмент, инструменты";
pub const CONJUNCTIONS: &str = "and, or, then, plus, y, e, ou, et, und, oder, и, или";
/// After these a name is whole, and no part of a longer term such as "linear interpolation".
pub const CONNECTIVES: &str = "to, for, and, or, if, when, so, instead, rather, not, first, again, here, now, too, please, \
    pls, para, pra, y, e, pour, et, per, um, für, und, om, aby, żeby, zeby, чтобы, щоб, для, и";
/// After a name, these show that something other than the server's tools is meant.
pub const OTHER_THINGS: &str = "cli, sdk, api, client, library, lib, package, module, repo, repository, source, readme, \
    config, configuration, settings, setup, entry, connection, status, logs, token, key, version, auth, actions, tests, report, \
    folder, directory, is, was, isnt, keeps, fails, failed, doesnt";
/// Browsers are driven by libraries of the same names as these servers.
pub const TEST_LIBRARIES: &str = "playwright, puppeteer, selenium, cypress";
pub const TEST_SUITES: &str =
    "tests, e2e, spec, specs, suite, script, ci, write a test, add a test, testes, pruebas, тесты";

pub const NEGATIONS: &str = "not, dont, never, without, stop, avoid, skip, quit, cant, cannot, wont, shouldnt, mustnt, \
    no need, no longer, instead of, rather than, no uses, no usar, no utilices, no utilizar, no utilice, sin, nunca, \
    vez de, lugar de, não, nao, sem, ne, pas, sans, lieu de, non, senza, nicht, ohne, kein, keine, statt, anstatt, niet, \
    zonder, nie, bez, не, без, вместо, jangan, đừng, không, 不要, 不用, 不使用, 不需要, 无需, 無需, 别用, 別用, 别再, 禁止, 不能, 无法";
pub const NEGATIONS_AFTER: &str = "nicht, niet, kullanma, mat, 使わ, 使えな, 使えま, 使ってい, 使ってる, 用しな, 用せず, 用してい, 不要, \
    なし, 禁止, ではなく, 말고, 지마, 지말, 없이, 않, 금지, 대신";
/// These are or come with a negation that does not bear on the cue.
pub const REPROACHES: &str = "why not, why dont, why didnt, why arent, you didnt, you did not, you arent, you are not, \
    youre not, cant you, not sure, not working, not work, dont know, dont guess, forget, hesitate, pourquoi, warum, почему, забудь, olvides, esqueça, 为什么, 為什麼";
/// Before a cue, these tell or ask how things are.
pub const STATEMENTS: &str = "how to, how do, how can, how does, do you, why did you, why are you, why would you, tried, \
    decided to, chose to, agreed to, opted to, used to, plan to, planning to, \
    when i, if i, can i, should i, cómo, comment, wie, как, 怎么, 怎麼, 如何, 我们在, 我在";
pub const SUBJECTS: &str = "i, we, they, ill, im, ive, weve, am, is, are, was, were, been, already, currently, who, which, \
    users, people, je, ich, wir, я, мы";
pub const PROPOSALS: &str = "can we, could we, should we, shall we, make sure, want, need, like you";
/// Talk of the server itself.
pub const SETTING_UP: &str = "install, installed, installing, reinstall, uninstall, configure, configured, configuring, \
    config, set up, setup, setting up, enable, enabled, disable, disabled, connect, connected, reconnect, restart, \
    authenticate, permission, permissions, allow, rule, rules, claude.md, agents.md, mcp.json, instala, instalar, instale, \
    configura, configurar, installe, configurer, installiere, konfiguriere, einrichten, установи, настрой, подключи, \
    安装, 安裝, 配置, 设置, 启用, 禁用, 连接, 設定, インストール, 導入, 接続, 설치, 설정, 연결";
pub const TROUBLE: &str = "problem, problems, issue with, issues with, work with, works with, wrong, error, errors, bug, broken, fail, fails, \
    failed, failing, crash, crashes, slow, compatible, conflict, replace, compare, problema, erro, problème, erreur, \
    fehler, проблема, ошибка, 报错, 失败, 错误, エラー, 失敗, 오류, 에러";
/// With no cue beside a name, these show that the server is the subject of the work or of a story.
pub const SUBJECT_MATTER: &str = "add, added, remove, removed, delete, fix, build, implement, write, refactor, update, \
    upgrade, publish, deploy, document, used, tried, what is, whats, what does, why, how does, 添加, 删除, 是什么, 追加, 削除, \
    とは, 추가, 삭제";
/// With these the host may use the server, or is to use it some other time.
pub const HEDGES: &str = "you can, you could, you may, you have, might, maybe, feel free, if you, if it helps, if possible, \
    needed, necessary, helpful, useful, optional, optionally, is ok, is fine, either, whenever, when you, always, \
    from now, future, next time, later, tomorrow, remember, did you, why, puedes, necesario, pode, necessário, siempre, \
    sempre, peux, besoin, toujours, kannst, falls, nötig, immer, можешь, можно, если, всегда, 可以, 如果, 必要, 以后, 今後, 필요";
pub const CONDITIONS: &str = "if, when, once, after, si, se, cuando, quando, quand, wenn, когда";
/// A model that was asked for its user's words has written its own.
pub const MODELS_VOICE: &str = "the user wants, the user asked, the user asks, the user is asking, the user has asked, \
    the user requested, the user needs, the user would like, the users request, the users question, for the user";
pub const MODELS_OPENINGS: &str = "user wants, user asked, user asks, user is, user requested, user needs, let me, ill, i will, i should, need to, 用户想, 用户要";

/// Chinese puts its cue just before the name, and Japanese and Korean put theirs after it and a particle.
pub const ENDS_IN_USING: [&str; 8] = ["用", "参考", "用一下", "用下", "借助", "让", "问", "問"];
pub const ENDS_IN_ANOTHER_WORD: [&str; 9] = ["应用", "應用", "作用", "引用", "采用", "启用", "啟用", "禁用", "停用"];
pub const ENDS_IN_MEANS: [&str; 4] = ["通过", "通過", "透过", "透過"];
pub const PARTICLES: [&str; 13] =
    ["サーバー", "サーバ", "ツール", "서버", "도구", "を", "も", "は", "을", "를", "도", "은", "는"];
pub const BEGINS_WITH_USING: [&str; 19] = [
    "使",
    "参照",
    "にレビュー",
    "に依頼",
    "に確認",
    "참고",
    "利用",
    "活用",
    "用い",
    "呼",
    "に聞",
    "に相談",
    "사용",
    "이용",
    "활용",
    "써",
    "쓰",
    "에게",
    "한테",
];
pub const BEGINS_WITH_MEANS: [&str; 5] = ["で", "経由", "로", "으로", "통해"];
pub const BEGINS_WITH_LOOKING: [&str; 8] = ["查", "搜", "看一下", "看看", "上查", "里查", "中查", "에서찾"];
pub const BEGINS_WITH_ANOTHER_WORD: [&str; 6] = ["です", "では", "でし", "でき", "でエラー", "로그"];
