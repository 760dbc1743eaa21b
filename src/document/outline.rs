//! Where each part of a YAML or JSON text lies.

use std::ops::Range;

use anyhow::{Context, Result};
use serde_saphyr::granit_parser::{Event, Parser, StructureStyle};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    Scalar,
    Block,
    Flow,
}

/// Where a node and its children lie. A mapping's children are keys and values in turn.
#[derive(Debug)]
pub struct Node {
    pub shape: Shape,
    pub scalar: String,
    pub span: Range<usize>,
    pub children: Vec<Node>,
}

/// The root, and where the document ends.
pub fn outline(text: &str) -> Result<(Node, usize)> {
    let node = |shape, span| Node { shape, scalar: String::new(), span, children: Vec::new() };
    let mut open = vec![node(Shape::Block, 0..0)];
    let mut end = text.len();
    for event in Parser::new_from_str(&super::as_json(text).unwrap_or_else(|| text.into())) {
        let (event, span) = event?;
        let span = span.byte_range().context("the parser gave no position")?;
        let finished = match event {
            Event::SequenceStart { style, .. } | Event::MappingStart { style, .. } => {
                open.push(node(if style == StructureStyle::Flow { Shape::Flow } else { Shape::Block }, span));
                None
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                open.pop().map(|node| Node { span: node.span.start..span.end, ..node })
            }
            Event::Scalar { value, .. } => Some(Node { scalar: value.into_owned(), ..node(Shape::Scalar, span) }),
            Event::Alias { .. } => Some(node(Shape::Scalar, span)),
            Event::DocumentEnd { .. } if text[span.clone()].starts_with("...") => {
                end = span.start;
                None
            }
            _ => None,
        };
        open.last_mut().context("unbalanced nesting")?.children.extend(finished);
    }
    Ok((open.pop().and_then(|mut document| document.children.pop()).context("it is empty")?, end))
}
