//! What the shop sells.

use std::collections::BTreeMap;

/// How many of each product, by its id.
pub type Cart = BTreeMap<String, u32>;

/// The session's attribute `cart`: for each item a number of its own, and its product's id. Two tabs
/// then never change the same member, so `merge` loses nothing.
pub type Items = BTreeMap<String, String>;

pub struct Product {
    pub id: &'static str,
    pub name: &'static str,
    pub euros: u64,
    pub supply: u32,
    /// An SVG path on a grid of 48 by 48.
    pub drawing: &'static str,
}

pub const PRODUCTS: [Product; 4] = [
    Product {
        id: "mug",
        name: "Mug",
        euros: 14,
        supply: 12,
        drawing: "M10 18h24v16a6 6 0 0 1-6 6H16a6 6 0 0 1-6-6zM34 22h3a5 5 0 0 1 0 10h-3M17 7c-3 3 3 3 0 6M26 7c-3 3 3 3 0 6",
    },
    Product {
        id: "notebook",
        name: "Notebook",
        euros: 9,
        supply: 120,
        drawing: "M13 7h22a3 3 0 0 1 3 3v28a3 3 0 0 1-3 3H13zM9 14h8M9 24h8M9 34h8M23 16h9M23 22h6",
    },
    Product {
        id: "plant",
        name: "Plant",
        euros: 22,
        supply: 6,
        drawing: "M14 29h20l-3 12H17zM24 29v-9c0-8 4-12 13-12 0 8-4 12-13 12M24 24c-8 0-12-4-12-11 8 0 12 4 12 11",
    },
    Product {
        id: "lamp",
        name: "Lamp",
        euros: 48,
        supply: 3,
        drawing: "M17 7h14l6 17H11zM24 24v12M15 41c0-7 18-7 18 0zM31 24v6",
    },
];

pub fn product(id: &str) -> Option<&'static Product> {
    PRODUCTS.iter().find(|product| product.id == id)
}

pub fn count<'a>(products: impl IntoIterator<Item = &'a String>) -> Cart {
    let mut cart = Cart::new();
    products.into_iter().for_each(|id| *cart.entry(id.clone()).or_default() += 1);
    cart
}

pub fn lines(cart: &Cart) -> Vec<(&'static Product, u32)> {
    cart.iter().filter_map(|(id, count)| Some((product(id)?, *count))).collect()
}

pub fn total(cart: &Cart) -> u64 {
    lines(cart).iter().map(|(product, count)| product.euros * u64::from(*count)).sum()
}

pub fn in_words(cart: &Cart) -> String {
    let lines: Vec<_> = lines(cart).iter().map(|(product, count)| format!("{count} × {}", product.name)).collect();
    lines.join(", ")
}
