//! The dashboard in a real browser. Run it with `make test-browser`.

mod driver;

use std::time::Duration;

use axum::{Router, response::Html};
use respool_tests::{Layout, Respool, TOKEN, eventually, until};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::driver::{Browser, CONTROL, ENTER, TAB};

const PAGES: [(&str, &str, &str); 6] = [
    ("tree", "#/?cluster=gpu-east", ".bar"),
    ("pool", "#/pools/research/vision?cluster=gpu-east", ".chart .own"),
    ("evictions", "#/evictions", "tbody tr"),
    ("clusters", "#/clusters", ".shares span"),
    ("history", "#/history", ".diff"),
    ("edit", "#/edit", "textarea"),
];

async fn signed_in(respool: &Respool) -> Browser {
    let browser = Browser::start().await;
    browser.open(respool.cli_ok(&["dashboard"]).trim()).await;
    browser.sees("h1", "Pools").await;
    browser
}

async fn revision(respool: &Respool) -> Value {
    respool.get("/v1/pools").await["revision"].take()
}

#[tokio::test]
async fn the_link_signs_in_once_and_leaves_the_token_nowhere() {
    let ((mut respool, link), browser) = (Respool::demo().await, Browser::start().await);
    browser.open(&link).await;
    browser.sees(".tree", "vision").await;
    let history = browser.devtools("Page.getNavigationHistory", json!({})).await.to_string();
    assert!(!history.contains(TOKEN) && !respool.process("respool").log().contains(TOKEN));
    assert_eq!(
        browser.script("return [location.hash, document.cookie, localStorage.length]", json!([])).await,
        json!(["#/", "", 0])
    );

    browser.click("Sign out").await;
    browser.open(&link).await;
    browser.sees(".notice", "has been used").await;
    browser.type_into("input", &format!("wrong{ENTER}")).await;
    browser.sees(".notice", "unknown or revoked").await;
    browser.type_into("input", &format!("{TOKEN}{ENTER}")).await;
    browser.sees(".tree", "vision").await;
}

#[tokio::test]
async fn every_page_shows_the_living_demo_in_light_dark_and_narrow() {
    let (respool, _) = Respool::demo().await;
    let browser = signed_in(&respool).await;
    let first = until("the tree has figures", async || browser.texts(".tree").await.pop()).await;
    eventually("the tree moves by itself", async || browser.texts(".tree").await != [first.clone()]).await;
    browser.click("vision").await;
    browser.sees(".columns", "/research/vision has weight 1, of 4 in all").await;
    browser.click("Evictions").await;
    browser.sees("tbody", "fair-share").await;

    for (look, scheme, width) in [("light", "light", 1280), ("dark", "dark", 1280), ("narrow", "light", 380)] {
        browser.prefer(scheme).await;
        browser.resize(width, 800).await;
        for (name, address, landmark) in PAGES {
            browser.open(&format!("{}/{address}", respool.url())).await;
            let count = async || {
                browser.script("return document.querySelectorAll(arguments[0]).length", json!([landmark])).await
            };
            eventually(&format!("the {name} page is drawn"), async || count().await != 0).await;
            browser.screenshot(&format!("{name}-{look}")).await;
            let spills = "return [document.documentElement, ...document.querySelectorAll('.scroll')]
                .some((box) => box.scrollWidth > box.clientWidth)";
            assert_eq!(browser.script(spills, json!([])).await, false, "{name} is wider than a {look} screen");
        }
    }
    assert_eq!(browser.errors().await, [""; 0]);
    let strangers = "return performance.getEntriesByType('resource').map(({name}) => name).filter((url) => !url.startsWith(origin))";
    assert_eq!(browser.script(strangers, json!([])).await, json!([]));
}

#[tokio::test]
async fn the_keyboard_alone_searches_folds_and_opens_a_pool() {
    let (respool, _) = Respool::demo().await;
    let browser = signed_in(&respool).await;
    browser.sees(".tree", "serving").await;
    browser.press(&format!("/{}{ENTER}", TAB.repeat(4))).await;
    eventually("/prod is folded", async || !browser.texts(".tree").await[0].contains("serving")).await;
    browser.press("/robot").await;
    browser.sees("[role=status]", "Found 1 pool.").await;
    // Several live updates pass, and the focus stays where it was.
    tokio::time::sleep(Duration::from_secs(3)).await;
    browser.press(&format!("{}{ENTER}", TAB.repeat(4))).await;
    browser.sees(".about", "at most 12 jobs").await;
}

#[tokio::test]
async fn an_edit_is_planned_applied_and_rolled_back() {
    let (respool, _) = Respool::demo().await;
    let (browser, before) = (signed_in(&respool).await, revision(&respool).await);
    let replace = async |old: &str, new: &str| {
        let select = "const editor = document.querySelector('textarea'), start = editor.value.indexOf(arguments[0]);
            editor.focus(); editor.setSelectionRange(start, start + arguments[0].length); return start";
        assert_ne!(browser.script(select, json!([old])).await, -1, "{old}");
        browser.press(new).await;
    };
    browser.click("Edit").await;
    browser.sees("button", "Plan").await;
    replace("guarantee: 40%", "guarantee: 20").await;
    browser.click("Plan").await;
    browser.sees(".notice", "Write 20%").await;
    replace("guarantee: 20", "guarantee: 20%").await;
    browser.type_into("textarea", &format!("{CONTROL}{ENTER}")).await;
    browser.sees(".diff", "guarantee: 40% → 20%").await;
    browser.screenshot("plan-light").await;
    assert_eq!(revision(&respool).await, before);

    // Someone else gets in between the plan and its approval.
    respool.cli_ok(&["pool", "create", "/services/late"]);
    browser.click("Apply").await;
    browser.sees(".notice", "nothing was applied").await;
    browser.click("Plan").await;
    browser.type_into(".approval input", &format!("Less for prod{ENTER}")).await;
    browser.sees("h2", "Less for prod").await;
    assert_eq!(respool.get("/v1/pools/prod").await["guarantee"], "20%");

    browser.click("Roll back to this").await;
    browser.sees(".diff", "guarantee: 20% → 40%").await;
    browser.click("Apply").await;
    browser.sees("h2", ": Roll back to revision").await;
    assert_eq!(respool.get("/v1/pools/prod").await["guarantee"], "40%");
    respool.get("/v1/pools/services/late").await;
}

#[tokio::test]
async fn an_amount_is_read_in_every_form_that_the_server_writes() {
    let respool = Respool::start(Layout::Embedded).await;
    let browser = signed_in(&respool).await;
    for (memory, shown) in
        [("1500M", "1.4Gi"), ("500G", "465.66Gi"), ("2T", "1.82Ti"), ("16Gi", "16Gi"), ("1234567", "1.18Mi")]
    {
        let state = json!({"nodes": [{"name": "n", "capacity": {"memory": memory}}]});
        respool.ok("PUT", "/v1/clusters/c/state", state).await;
        browser.sees(".tile dd", shown).await;
    }
}

#[tokio::test]
async fn names_like_markup_stay_text() {
    const NAME: &str = "<img src=x onerror=\"document.title='ran'\">";
    let (respool, path) = (Respool::start(Layout::Embedded).await, format!("/{NAME} 100%?#"));
    let pools = json!([{"name": path[1..], "owners": [NAME], "description": NAME, "guarantee": {NAME: 1, "cpu": 1}}, {"name": "b"}]);
    let config = json!({"clusters": [{"name": "c", "mode": "enforce", "preemption": {"delay": "0s"}}], "pools": pools});
    respool.ok("PUT", "/v1/config?message=%3Cimg%20src%3Dx%3E", config).await;
    let task = |id: &str, pool: &str, cpu, node| json!({"id": format!("{NAME}{id}"), "pool": pool, "request": {"cpu": cpu}, "node": node});
    let tasks = [task("victim", "/b", 1, NAME), task("owed", &path, 1, ""), task("huge", &path, 9, "")];
    respool
        .ok("PUT", "/v1/clusters/c/state", json!({"nodes": [{"name": NAME, "capacity": {"cpu": 1}}], "tasks": tasks}))
        .await;

    let browser = signed_in(&respool).await;
    for (link, selector, text) in [
        ("Pools", ".notice", format!("the cluster has no {NAME}")),
        ("<img", ".about", format!("Owned by {NAME}")),
        ("Pools", ".tree", NAME.into()),
        ("<img", "tbody", format!("{NAME}huge")),
        ("Evictions", "tbody", format!("{NAME}victim")),
        ("Clusters", "tbody", path.clone()),
        ("History", ".diff", format!("owners: [{NAME}]")),
    ] {
        browser.click(link).await;
        browser.sees(selector, &text).await;
        assert_eq!(browser.script("return document.querySelectorAll('main img').length", json!([])).await, 0, "{link}");
    }
    assert_eq!(browser.errors().await, [""; 0]);
}

#[tokio::test]
async fn another_site_cannot_make_a_signed_in_browser_change_anything() {
    let (respool, _) = Respool::demo().await;
    let (browser, before) = (signed_in(&respool).await, revision(&respool).await);
    let site = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://127.0.0.1:{}/", site.local_addr().unwrap().port());
    tokio::spawn(axum::serve(site, Router::new().fallback(async || Html(""))).into_future());
    // Another port of the same host is the hardest case, since cookies would be shared with it.
    browser.open(&address).await;
    let tricks = r#"const respool = arguments[0], rollback = `${respool}/v1/config/rollback?force=true`;
        const attempts = await Promise.allSettled([
            fetch(rollback, {method: "POST", mode: "no-cors", credentials: "include", body: '{"revision": 1}'}),
            fetch(`${respool}/v1/pools/sandbox?force=true`, {method: "DELETE", credentials: "include"}),
            fetch(`${respool}/v1/sign-in-codes`, {method: "POST", credentials: "include"}),
        ]);
        const frame = Object.assign(document.createElement("iframe"), {src: `${respool}/#/edit?revision=1`});
        await new Promise((loaded) => document.body.append(Object.assign(frame, {onload: loaded})));
        const form = Object.assign(document.createElement("form"), {method: "POST", action: rollback, enctype: "text/plain"});
        form.append(Object.assign(document.createElement("input"), {name: "revision: 1 #"}));
        setTimeout(() => document.body.appendChild(form).submit(), 500);
        return attempts.map(({status}) => status)"#;
    assert_eq!(browser.script(tricks, json!([respool.url()])).await, json!(["fulfilled", "rejected", "rejected"]));
    browser.sees("body", "unauthenticated").await;
    assert!(browser.errors().await.iter().any(|error| error.contains("frame-ancestors")));

    // The browser is signed in all along, and even a link to a rollback only shows its plan.
    browser.open(&format!("{}/#/edit?revision=1", respool.url())).await;
    browser.sees("h1", "Roll back to revision 1").await;
    browser.sees(".notice", "No changes").await;
    assert_eq!(revision(&respool).await, before);
}

/// It prints each page's time, which depends on the build and the machine, and asserts only that the tree stays small.
#[tokio::test]
async fn a_tree_of_ten_thousand_pools_opens_folded_and_can_be_searched() {
    let respool = Respool::start(Layout::Embedded).await;
    let teams = Vec::from_iter((0..99).map(|n| json!({"name": format!("team-{n}"), "guarantee": "1w"})));
    let pools =
        Vec::from_iter((0..100).map(|n| json!({"name": format!("dept-{n}"), "guarantee": "1w", "pools": teams})));
    respool.ok("PUT", "/v1/config", json!({"pools": pools})).await;
    let capacity = json!({"cpu": 96, "memory": "768Gi", "nvidia.com/gpu": 8});
    let nodes = Vec::from_iter((0..2_500).map(|n| json!({"name": format!("n{n}"), "capacity": capacity})));
    let request = json!({"cpu": 8, "memory": "64Gi", "nvidia.com/gpu": 1});
    let task = |n| json!({"id": format!("t{n}"), "pool": format!("/dept-{}/team-{}", n % 100, n % 99), "request": request, "node": format!("n{}", n % 2_500)});
    respool
        .ok("PUT", "/v1/clusters/big/state", json!({"nodes": nodes, "tasks": Vec::from_iter((0..15_000).map(task))}))
        .await;

    let browser = signed_in(&respool).await;
    for (name, address, landmark) in [
        ("pool", "#/pools/dept-1/team-1", ".chart .own"),
        ("clusters", "#/clusters", ".shares span"),
        ("history", "#/history", ".diff"),
        ("edit", "#/edit", "textarea"),
        ("tree", "", ".bar"),
    ] {
        let mut times = Vec::new();
        for _ in 0..3 {
            browser.open("about:blank").await;
            browser.open(&format!("{}/{address}", respool.url())).await;
            let painted = "while (!document.querySelector(arguments[0])) await new Promise(requestAnimationFrame);
                await new Promise(requestAnimationFrame); return Math.round(performance.now())";
            times.push(browser.script(painted, json!([landmark])).await);
        }
        println!("milliseconds from navigation until the {name} page is painted, with 10,000 pools: {}", json!(times));
    }
    assert_eq!(browser.texts(".bar").await.len(), 100);
    browser.press("/dept-42/team-7").await;
    browser.sees("[role=status]", "Found 11 pools.").await;
}
