//! The public half of an ECDSA key that ring cannot load: one on P-521, or one that is stored
//! without that half, as Java stores it. The arithmetic does not take constant time, so it is only
//! for checking a Secret when it changes, and never for signing.

use x509_parser::num_bigint::{BigInt, Sign};

/// SEC 1's first bytes of a point.
const EVEN_Y: u8 = 2;
const UNCOMPRESSED: u8 = 4;

/// y² = x³ - 3x + b, with the numbers of FIPS 186 in hexadecimal. No formula here needs b.
pub struct Curve {
    pub oid: &'static [u8],
    prime: &'static str,
    order: &'static str,
    base_x: &'static str,
    base_y: &'static str,
}

static CURVES: [Curve; 3] = [
    // P-256, 1.2.840.10045.3.1.7
    Curve {
        oid: &[0x2a, 0x86, 0x48, 0xce, 0x3d, 3, 1, 7],
        prime: "ffffffff00000001000000000000000000000000ffffffffffffffffffffffff",
        order: "ffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551",
        base_x: "6b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c296",
        base_y: "4fe342e2fe1a7f9b8ee7eb4a7c0f9e162bce33576b315ececbb6406837bf51f5",
    },
    // P-384, 1.3.132.0.34
    Curve {
        oid: &[0x2b, 0x81, 4, 0, 34],
        prime: "fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffeff\
            ffffff0000000000000000ffffffff",
        order: "ffffffffffffffffffffffffffffffffffffffffffffffffc7634d81f4372ddf58\
            1a0db248b0a77aecec196accc52973",
        base_x: "aa87ca22be8b05378eb1c71ef320ad746e1d3b628ba79b9859f741e082542a3855\
            02f25dbf55296c3a545e3872760ab7",
        base_y: "3617de4a96262c6f5d9e98bf9292dc29f8f41dbd289a147ce9da3113b5f0b8c00a\
            60b1ce1d7e819d7a431d7c90ea0e5f",
    },
    // P-521, 1.3.132.0.35
    Curve {
        oid: &[0x2b, 0x81, 4, 0, 35],
        prime: "01ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff\
            ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff",
        order: "01ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff\
            fa51868783bf2f966b7fcc0148f709a5d03bb5c9b8899c47aebb6fb71e91386409",
        base_x: "00c6858e06b70404e9cd9e3ecb662395b4429c648139053fb521f828af606b4d3d\
            baa14b5e77efe75928fe1dc127a2ffa8de3348b3c1856a429bf97e7e31c2e5bd66",
        base_y: "011839296a789a3bc0045c8a5fb42c7d1bd998f54449579b446817afbd17273e66\
            2c97ee72995ef42640c550b9013fad0761353c7086a272c24088be94769fd16650",
    },
];

/// In Jacobian coordinates, it stands for (x/z², y/z³). That saves a division in each step.
struct Point {
    x: BigInt,
    y: BigInt,
    z: BigInt,
}

pub struct PublicPoint {
    /// Big-endian, and as long as the curve's prime.
    x: Vec<u8>,
    y: Vec<u8>,
}

impl PublicPoint {
    pub fn is_encoded_as(&self, encoded: &[u8]) -> bool {
        let parity = self.y.last().map_or(0, |byte| byte % 2);
        encoded == [&[UNCOMPRESSED], &self.x[..], &self.y].concat()
            || encoded == [&[EVEN_Y + parity], &self.x[..]].concat()
    }
}

impl Curve {
    pub fn named(oid: &[u8]) -> Option<&'static Self> {
        CURVES.iter().find(|curve| curve.oid == oid)
    }

    /// `None` if the secret is out of range.
    pub fn public_point(&self, secret: &[u8]) -> Option<PublicPoint> {
        let number = |hex: &str| BigInt::parse_bytes(hex.as_bytes(), 16);
        let secret = BigInt::from_bytes_be(Sign::Plus, secret);
        if secret == BigInt::ZERO || secret >= number(self.order)? {
            return None;
        }
        let prime = number(self.prime)?;
        let (x, y) = (number(self.base_x)?, number(self.base_y)?);
        let mut point = Point {
            x: x.clone(),
            y: y.clone(),
            z: 1.into(),
        };
        // With the secret in range, no step meets infinity or adds a point to itself.
        for bit in (0..secret.bits() - 1).rev() {
            point = point.doubled(&prime);
            if secret.bit(bit) {
                point = point.plus(&x, &y, &prime);
            }
        }
        let inverse = point.z.modinv(&prime)?;
        let bytes = |coordinate: BigInt| {
            let (_, digits) = ((coordinate % &prime + &prime) % &prime).to_bytes_be();
            [vec![0; self.prime.len() / 2 - digits.len()], digits].concat()
        };
        Some(PublicPoint {
            x: bytes(point.x * inverse.pow(2)),
            y: bytes(point.y * inverse.pow(3)),
        })
    }
}

impl Point {
    fn doubled(&self, prime: &BigInt) -> Self {
        let y_squared = &self.y * &self.y % prime;
        let z_squared = &self.z * &self.z % prime;
        let slope = (&self.x - &z_squared) * (&self.x + &z_squared) * 3_u8 % prime;
        let scaled_x = &self.x * &y_squared * 4_u8 % prime;
        let x = (&slope * &slope - &scaled_x * 2_u8) % prime;
        Self {
            y: (slope * (scaled_x - &x) - &y_squared * &y_squared * 8_u8) % prime,
            z: &self.y * &self.z * 2_u8 % prime,
            x,
        }
    }

    fn plus(&self, other_x: &BigInt, other_y: &BigInt, prime: &BigInt) -> Self {
        let z_squared = &self.z * &self.z % prime;
        let run = (other_x * &z_squared - &self.x) % prime;
        let rise = (other_y * &z_squared * &self.z - &self.y) % prime;
        let run_squared = &run * &run % prime;
        let run_cubed = &run_squared * &run % prime;
        let scaled_x = &self.x * run_squared % prime;
        let x = (&rise * &rise - &run_cubed - &scaled_x * 2_u8) % prime;
        Self {
            y: (rise * (scaled_x - &x) - &self.y * run_cubed) % prime,
            z: &self.z * run % prime,
            x,
        }
    }
}
