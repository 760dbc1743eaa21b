//! Several writers at once, and the sums that are kept for readers.

use futures_util::future::join_all;

use super::*;
use crate::routing::stats::rollup::Rollup;
use crate::store::blocks::BLOCK;

/// Makes so many turns of two calls each, and sends each turn's calls to both edges.
fn call_both(edges: &mut [SpoolWriter; 2], turns: std::ops::Range<u32>) {
    for (turn, (replica, tool)) in turns.flat_map(|turn| [(turn, (0, "a")), (turn, (1, "b"))]) {
        let call = quoting(1, tool, Some(&format!("turn {turn}")));
        edges[replica].append_for(Some(&caller(turn)), now(), &What::Call(call));
    }
    edges.iter_mut().for_each(|edge| edge.flush().unwrap());
}

#[test]
fn replicas_that_are_taken_in_at_the_same_moment_begin_no_turn_twice() {
    on_both(async |site| {
        let (mut edges, stores) =
            ([site.edge("a", "files"), site.edge("b", "files")], [site.open("a").await, site.open("b").await]);
        for round in 0..10 {
            call_both(&mut edges, 20 * round..20 * (round + 1));
            join_all(stores.each_ref().map(Store::take_in)).await.into_iter().for_each(|taken| _ = taken.unwrap());
        }
        judge_all(&stores[0]).await;
        let calls: Vec<usize> = pairs(&stores[0]).await.iter().map(|pair| pair.calls.len()).collect();
        assert_eq!((calls, total(&stores[0], Counter::Turns).await), (vec![2; 200], 200));
    });
}

#[cfg(unix)]
#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn one_homes_intake_and_replay_go_on_while_anothers_intake_is_under_way() {
    run(async {
        let site = Site::new(Kind::Postgres);
        let (mut edges, store) = ([site.edge("a", "files"), site.edge("a", "mail")], site.open("a").await);
        let unfinished = site.open("b").await.change(Role::Spool).await.unwrap();
        call_both(&mut edges, 0..1);
        store.take_in().await.unwrap();
        judge_all(&store).await;
        let mut shown = shown(&store).await;
        shown.sort();
        assert_eq!(shown, ["files turn 0 agree", "mail turn 0 agree"]);
        unfinished.commit().await.unwrap();
    });
}

#[test]
fn two_workers_that_finish_neighbours_at_the_same_moment_lose_no_correction() {
    on_both(async |site| {
        let stores = [site.with_servers().await, site.open("b").await];
        let workers = stores.each_ref().map(worker);
        for round in 0..10 {
            let turn = |(text, server)| WholeTurn {
                session: Some(format!("s{round}")),
                ..told(&format!("{text} {round}"), now(), Some(server))
            };
            stores[0].add_turns(&[("move it", "files"), ("no, mail it", "mail")].map(turn)).await.unwrap();
            let mut finishes = Vec::new();
            for (corrects, (store, (work, _))) in [false, true].into_iter().zip(stores.iter().zip(&workers)) {
                let jobs = store.lease_next(work, 0, 1).await.unwrap();
                let done = [(jobs[0].ticket, Reading::new(1.0, Ok(Answer { corrects, ..Answer::default() })))];
                finishes.push(async move { store.finish(work, &done).await.unwrap() });
            }
            join_all(finishes).await;
        }
        let corrected = pairs(&stores[0]).await.into_iter().filter(|pair| pair.detail.corrected_to.is_some());
        assert_eq!(corrected.count(), 10);
    });
}

#[test]
fn a_stored_rollup_is_that_of_its_turns_after_every_change() {
    on_both(async |site| {
        let store = site.with_servers().await;
        let turns: Vec<_> =
            (0..BLOCK + 9).map(|n| told(&format!("{} turn {n}", n % 7), now() - n, Some("files"))).collect();
        store.add_turns(&turns).await.unwrap();
        let groups = |rollup: &Rollup| {
            let mut groups = Vec::new();
            rollup.each_group(&Filter::default(), |pair, turns| groups.push((pair, turns.to_vec())));
            groups
        };
        for step in 0..3 {
            store.roll_up(0).await.unwrap();
            assert_eq!(number(&store, "SELECT COUNT(*) FROM rollups WHERE block = 0").await, 1);
            match step {
                0 => judge_all(&store).await,
                1 => assert_eq!(store.label(&[5], "files", Some(None)).await.unwrap(), 1),
                _ => assert_eq!(store.purge(&with_text("turn 77")).await.unwrap(), 11),
            }
            for block in [1, 0] {
                assert_eq!(
                    groups(&store.rollup(block).await.unwrap()),
                    groups(&Rollup::of(&store.turns_in(block).await.unwrap()))
                );
            }
        }
    });
}
