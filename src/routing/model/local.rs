//! The shadows that run on this machine and can only rank tools.

/// Hands a macro each one's module in `shadow` and its `Ranker`, whose name is the shadow's. Rates and settings need the
/// names but cannot import `shadow`, which makes its loaders from this same list.
macro_rules! local_shadows {
    ($declare:ident) => {
        $declare! {
            embedded::Embedded,
            lexical::Lexical,
        }
    };
}
pub(crate) use local_shadows;

macro_rules! names {
    ($($module:ident::$ranker:ident,)*) => {
        crate::routing::named! { #[derive(strum::VariantNames)] Local { $($ranker),* } }
    };
}
local_shadows!(names);
