//! The shadows that run on this machine and can only rank tools. `shadow::load` must know each.

crate::routing::named! {
    #[derive(strum::VariantNames)]
    Local { Embedded, Lexical }
}
