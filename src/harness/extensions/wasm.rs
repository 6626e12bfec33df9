//! A Proxy-Wasm module, assembled by hand.

const I32: u8 = 0x7f;
const TRAP: u8 = 0x00;
const NOTHING: u8 = 0x01;
const CALL: u8 = 0x10;
const DROP: u8 = 0x1a;
const LOCAL: u8 = 0x20;
const LOAD: u8 = 0x28;
const CONST: u8 = 0x41;

/// It adds the request header `header`, whose value is its configuration. Without one it refuses to
/// start. If `header` is `crash`, it does that at each request.
pub fn wasm_module(header: &str) -> Vec<u8> {
    // Where in its memory the configuration's address and length are, and then its text.
    let (address, length, heap) = (40, 44, 48);
    let (get_buffer, add_header, plugin_configuration) = (0, 1, 7);
    let name_length = u8::try_from(header.len()).unwrap();
    let first = if header == "crash" { TRAP } else { NOTHING };
    #[rustfmt::skip]
    let functions: [(&str, u8, &[u8]); 5] = [
        ("proxy_abi_version_0_2_1", 0, &[]),
        ("proxy_on_memory_allocate", 1, &[CONST, heap]),
        ("proxy_on_context_create", 2, &[]),
        ("proxy_on_configure", 3, &[
            CONST, plugin_configuration, CONST, 0, LOCAL, 1, CONST, address, CONST, length,
            CALL, get_buffer, DROP, LOCAL, 1,
        ]),
        ("proxy_on_request_headers", 4, &[
            first, CONST, 0, CONST, 0, CONST, name_length, CONST, address, LOAD, 2, 0, CONST, length, LOAD, 2, 0,
            CALL, add_header, DROP, CONST, 0,
        ]),
    ];
    let signature = |(parameters, results)| {
        let types = |count| sized(&vec![I32; count]);
        [vec![0x60], types(parameters), types(results)].concat()
    };
    let types = [(0, 0), (1, 1), (2, 0), (2, 1), (3, 1), (5, 1)].map(signature);
    let imports = ["proxy_get_buffer_bytes", "proxy_add_header_map_value"]
        .map(|name| [sized(b"env"), sized(name.as_bytes()), vec![0, 5]].concat());
    let mut exports = vec![[sized(b"memory"), vec![2, 0]].concat()];
    for (index, (name, ..)) in (2..).zip(functions) {
        exports.push([sized(name.as_bytes()), vec![0, index]].concat());
    }
    let bodies = functions.map(|(.., code)| sized(&[&[0], code, &[0x0b]].concat()));
    let data = [vec![0, CONST, 0, 0x0b], sized(header.as_bytes())].concat();
    [
        b"\0asm\x01\0\0\0".to_vec(),
        section(1, &types),
        section(2, &imports),
        section(3, &functions.map(|(_, signature, _)| vec![signature])),
        section(5, &[vec![0, 1]]),
        section(7, &exports),
        section(10, &bodies),
        section(11, &[data]),
        // A custom section, so that the module is sent in several pieces.
        [
            vec![0],
            sized(&[sized(b"padding"), vec![0; 200_000]].concat()),
        ]
        .concat(),
    ]
    .concat()
}

fn section(id: u8, entries: &[Vec<u8>]) -> Vec<u8> {
    let count = u8::try_from(entries.len()).unwrap();
    [vec![id], sized(&[vec![count], entries.concat()].concat())].concat()
}

/// Wasm writes a length as protobuf does.
fn sized(bytes: &[u8]) -> Vec<u8> {
    let mut sized = Vec::new();
    prost::encode_length_delimiter(bytes.len(), &mut sized).unwrap();
    sized.extend(bytes);
    sized
}
