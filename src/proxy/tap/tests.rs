use serde_json::{Value, json};

use super::*;
use crate::routing::model::source::Source;

#[derive(Default)]
struct Told {
    events: Vec<What>,
    dropped: usize,
    host: String,
}

impl Sink for Told {
    fn event(&mut self, _: Instant, what: What) {
        self.events.push(what);
    }

    fn catalog(&mut self, _: Instant, catalog: Listed) -> Arc<Listed> {
        self.events.push(serde_json::from_value(json!(catalog)).unwrap());
        catalog.into()
    }

    fn dropped(&mut self, count: usize) {
        self.dropped += count;
    }

    fn host(&mut self, client_name: &str) {
        self.host = client_name.into();
    }
}

#[derive(Default)]
struct Wire {
    tap: Tap,
    told: Told,
}

impl Wire {
    fn send(&mut self, side: Side, mut message: Value) -> &mut Self {
        message["jsonrpc"] = "2.0".into();
        self.tap.line(side, Line::Whole(message.to_string().as_bytes()), Instant::now(), &mut self.told);
        self
    }

    fn ask(&mut self, id: impl Into<Value>, method: &str, params: Value) -> &mut Self {
        self.send(Side::Host, json!({"id": id.into(), "method": method, "params": params}))
    }

    fn call(&mut self, id: impl Into<Value>, tool: &str) -> &mut Self {
        self.ask(id, "tools/call", json!({"name": tool}))
    }

    fn answer(&mut self, id: impl Into<Value>, result: Value) -> &mut Self {
        self.send(Side::Server, json!({"id": id.into(), "result": result}))
    }

    fn list(&mut self, cursor: Option<&str>, tool: &str, next: Option<&str>) -> &mut Self {
        self.ask(0, "tools/list", json!({"cursor": cursor}))
            .answer(0, json!({"tools": [{"name": tool}], "nextCursor": next}))
    }

    /// Closes the connection and tells its story.
    fn story(&mut self) -> String {
        self.tap.close(Instant::now(), &mut self.told);
        let steps = self.told.events.iter().filter_map(|what| match what {
            What::Catalog(listing) => Some(format!(
                "[{}]",
                listing.clone().parts().0.iter().map(|tool| tool.name.as_str()).collect::<String>()
            )),
            What::Call(call) => Some(format!("{}:{}", call.number, call.tool)),
            What::Ended(ending) => Some(format!("{}={}", ending.number, ending.outcome)),
            What::Alive | What::Closed | What::Hook(_) | What::Paused | What::Listed(_) => None,
        });
        steps.collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn replies_find_their_calls_in_any_order() {
    let mut wire = Wire::default();
    wire.call(1, "a").call("1", "b").call(2, "c").call(3, "d").call(4, "e");
    wire.send(Side::Server, json!({"id": 1, "method": "roots/list"})).send(Side::Host, json!({"id": 1, "result": {}}));
    wire.send(Side::Server, json!({"id": 2, "error": {"code": -32602}}));
    wire.answer("1", json!({"isError": true})).answer(1, json!({"isError": false}));
    wire.send(Side::Host, json!({"method": "notifications/cancelled", "params": {"requestId": 3}}))
        .answer(3, json!({}));
    assert_eq!(wire.story(), "1:a 2:b 3:c 4:d 5:e 3=rpc_error 2=tool_error 1=ok 4=cancelled 5=lost");
}

#[test]
fn pages_make_one_catalogue_and_a_change_makes_another() {
    let mut wire = Wire::default();
    wire.list(None, "a", Some("2")).list(Some("2"), "b", None);
    wire.list(None, "a", Some("2")).call(1, "b").list(Some("2"), "b", None);
    wire.list(Some("2"), "c", None);
    assert_eq!(wire.story(), "[ab] 1:b [ac] 1=lost");
}

#[test]
fn a_host_that_reads_one_page_has_that_catalogue() {
    assert_eq!(Wire::default().list(None, "a", Some("2")).call(1, "a").story(), "[a] 1:a 1=lost");
}

#[test]
fn a_cursor_that_loops_ends() {
    assert_eq!(Wire::default().list(None, "a", Some("2")).list(Some("2"), "b", Some("2")).story(), "[ab]");
}

#[test]
fn a_call_repeated_with_input_is_one_call() {
    let mut wire = Wire::default();
    wire.call(1, "a").answer(1, json!({"resultType": "input_required", "requestState": "s"}));
    wire.call(2, "a").answer(2, json!({"resultType": "input_required", "inputRequests": {}}));
    wire.ask(3, "tools/call", json!({"name": "a", "requestState": "s"})).answer(3, json!({"resultType": "complete"}));
    assert_eq!(wire.story(), "1:a 2:a 1=ok 2=cancelled");
}

#[test]
fn a_task_ends_its_call_in_either_era() {
    let mut wire = Wire::default();
    wire.call(1, "old").answer(1, json!({"task": {"taskId": "t", "status": "working"}}));
    wire.call(2, "new").answer(2, json!({"resultType": "task", "taskId": "u", "status": "working"}));
    wire.call(3, "new").answer(3, json!({"resultType": "task", "taskId": "v", "status": "working"}));
    wire.ask(4, "tasks/get", json!({"taskId": "u"})).answer(4, json!({"status": "working"}));
    wire.ask(5, "tasks/result", json!({"taskId": "t"})).answer(5, json!({"content": []}));
    wire.ask(6, "tasks/get", json!({"taskId": "u"}))
        .answer(6, json!({"status": "completed", "result": {"isError": true}}));
    let failed = json!({"taskId": "v", "status": "failed", "error": {}});
    wire.send(Side::Server, json!({"method": "notifications/tasks", "params": failed}));
    assert_eq!(wire.story(), "1:old 2:new 3:new 1=ok 2=tool_error 3=rpc_error");
}

#[test]
fn the_host_is_named_in_either_era() {
    let mut wire = Wire::default();
    assert_eq!(wire.ask(1, "initialize", json!({"clientInfo": {"name": "old"}})).told.host, "old");
    assert_eq!(wire.ask(2, "tools/list", json!({"_meta": {CLIENT_INFO: {"name": "new"}}})).told.host, "new");
}

#[test]
fn a_call_whose_reply_may_have_been_dropped_is_not_called_lost() {
    let mut wire = Wire::default();
    wire.call(1, "a");
    wire.tap.missed(1, &mut wire.told);
    assert_eq!(wire.call(2, "b").story(), "1:a 2:b 2=lost");
    assert_eq!(wire.told.dropped, 1);
}

#[test]
fn unanswered_calls_are_bounded() {
    let mut wire = Wire::default();
    for id in 0..3 * MAX_PENDING {
        wire.call(id, "a");
    }
    assert!(wire.tap.requests.len() <= 2 * MAX_PENDING);
    assert_eq!((wire.tap.running.len(), wire.told.dropped), (MAX_PENDING, 2 * MAX_PENDING));
}

#[test]
fn verbatim_words_win_and_a_quote_needs_capture() {
    let source = |capture, meta: Value| {
        let mut wire = Wire { tap: Tap::new(capture, None, None), ..Wire::default() };
        let params =
            json!({"name": "a", "arguments": {"routewatch_request": "quoted"}, "_meta": {"routewatch/turn": meta}});
        let What::Call(call) = &wire.ask(1, "tools/call", params).told.events[0] else { panic!("no call") };
        call.words.clone().map(|words| (words.source, words.text.unwrap(), words.id))
    };
    assert_eq!(source(true, json!({"id": 7, "text": "said"})), Some((Source::Meta, "said".into(), Some("7".into()))));
    assert_eq!(source(true, json!("nonsense")), Some((Source::Argument, "quoted".into(), None)));
    assert_eq!(source(false, json!(null)), None);
}
