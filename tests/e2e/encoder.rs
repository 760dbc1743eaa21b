//! Getting the embedded shadow's model, and doing without it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::harness::*;

fn with_hub(hub: &TcpListener) -> Laptop {
    let laptop = Laptop::new().with("ROUTEWATCH_SHADOW_MODEL", "").with("NO_PROXY", "127.0.0.1");
    let laptop = laptop.with("HF_ENDPOINT", &format!("http://{}", hub.local_addr().unwrap()));
    let mut session = laptop.connect("--capture");
    session
        .quote("rename the file a.txt to b.txt", "move_file")
        .quote("list the entries in this folder", "list_directory");
    session.close();
    laptop
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn without_a_network_turns_wait_until_the_named_cure_is_applied() {
    let laptop = with_hub(&TcpListener::bind("127.0.0.1:0").unwrap());
    let error = laptop.fail("serve --once", 1);
    assert!(
        error.matches("routewatch:").count() == 1 && error.contains("--model lexical") && error.contains("model_dir"),
        "{error}"
    );
    assert_eq!(laptop.turn_fields(&["verdict", "skipped"]), ["null | null"; 2]);
    assert!(laptop.run("report").contains("--model lexical"));
    let metrics = laptop.scrape_once();
    assert_eq!([metrics.sum("shadow_up", ""), metrics.sum("backlog_turns", "")], [Some(0.0), Some(2.0)]);

    let online = Laptop::new().with_encoder();
    online.run("route --batch");
    let snapshots = project_file("target/tmp/huggingface/hub/models--Xenova--all-MiniLM-L6-v2/snapshots");
    let snapshot = snapshots.read_dir().unwrap().next().unwrap().unwrap().path();
    for (from, to) in [("tokenizer.json", "tokenizer.json"), ("onnx/model_quantized.onnx", "model_quantized.onnx")] {
        laptop.write(&format!("by hand/{to}"), std::fs::read(snapshot.join(from)).unwrap());
    }
    laptop.write(".routewatch/config.toml", "[shadow]\nmodel_dir = '~/by hand'\n");
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["shadow", "skipped"]), ["embedded | null"; 2]);
    assert_eq!(laptop.scrape_once().sum("shadow_up", "shadow=embedded"), Some(1.0));

    laptop.write("by hand/tokenizer.json", "{}");
    assert!(laptop.fail("route hello", 1).contains("tokenizer.json does not have the SHA-256"));
}

#[test]
fn a_download_with_another_hash_is_not_kept() {
    let hub = TcpListener::bind("127.0.0.1:0").unwrap();
    let laptop = with_hub(&hub);
    let server = std::thread::spawn(move || {
        let (mut stream, _) = hub.accept().unwrap();
        let request: Vec<String> =
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}").unwrap();
        request
    });
    assert!(laptop.fail("serve --once", 1).contains("what came does not have the SHA-256"));
    assert!(server.join().unwrap()[0].contains("/resolve/751bff37182d3f1213fa05d7196b954e230abad9/"));
    assert!(!laptop.all_in(".cache").iter().any(|path| path.is_file()));
}
