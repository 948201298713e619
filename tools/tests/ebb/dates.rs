//! The spellings of dates.

use crate::support::{START, assert_holds};
use ebbdb_tools::literal::parse_date;

const HOUR: i64 = 3_600_000;

#[track_caller]
fn assert_all(spellings: &[&str], millis_from_start: i64) {
    for text in spellings {
        let date = parse_date(text).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(date, START.saturating_add_millis(millis_from_start), "{text}");
    }
}

#[test]
fn spellings_of_one_instant_agree() {
    assert_eq!(START.try_to_rfc3339_string().unwrap(), "2031-04-26T20:00:00Z");
    assert_all(
        &[
            "2031-04-26T20:00:00.00+0000",
            "2031-04-26T20:00:00Z",
            "2031-04-26t20:00:00z",
            "2031-04-26T20:00:00+00:00",
            "2031-04-26T20:00:00",
            "2031-04-26 20:00:00",
            "2031-04-26T20:00",
            "2031-04-26T20:00Z",
            "2031-04-26T20",
            "20310426T200000Z",
            "20310426T2000",
            "2031-04-26T21:00:00+01",
            "2031-04-26 21:00:00 +0100",
            "2031-04-26T14:30:00-05:30",
            "2031-04-26T15:00\u{2212}05:00",
            "2031-04-27 5:00+09",
            " 2031-04-26 20:00:00 UTC ",
            "2031/4/26 22:00 GMT+2",
            "2031-116T20:00",
            "2031-W17-6T20:00",
            "2031W176T20",
            "+002031-04-26T20:00:00Z",
            "April 26, 2031 20:00:00",
            "apr. 26 2031, 20:00",
            "26 April 2031 20:00",
            "Sat, 26 Apr 2031 20:00:00 GMT",
            "Saturday April 26 2031 22:00:00 GMT+0200",
        ],
        0,
    );
}

#[test]
fn a_day_alone_is_its_midnight_in_utc() {
    assert_all(
        &["2031-04-26", "20310426", "2031.04.26", "2031-04-26Z", "2031-04-25T24:00"],
        -20 * HOUR,
    );
    assert_all(&["2031-05", "May 1, 2031", "1 May 2031"], (4 + 4 * 24) * HOUR);
}

#[test]
fn fractions_are_of_a_second_and_cut_at_the_millisecond() {
    assert_all(
        &["2031-04-26T20:00:00.5Z", "2031-04-26T20:00:00,50", "20310426T200000.500999999Z"],
        500,
    );
    assert_all(&["2031-04-26T20:00:00.007Z"], 7);
}

#[test]
fn years_far_from_now_are_exact() {
    for (text, millis) in [
        ("1969-12-31T23:59:59.999Z", -1),
        ("0001-01-01", -62_135_596_800_000),
        ("2000-02-29", 951_782_400_000),
        ("+010000-01-01T00:00:00Z", 253_402_300_800_000),
        ("-000001-01-01", -62_198_755_200_000),
    ] {
        assert_eq!(parse_date(text).unwrap().timestamp_millis(), millis, "{text}");
    }
}

#[test]
fn ambiguous_and_impossible_dates_are_refused_with_the_cause() {
    for (text, cause) in [
        ("04/05/2031", "ambiguous"),
        ("31-04-26", "ambiguous"),
        ("1935000000", "seconds or milliseconds"),
        ("April 26, 31", "a day and a four-digit year"),
        ("April 2031", "a day and a four-digit year"),
        ("Ju 4, 2031", "four-digit year"),
        ("April 31, 2031", "April 2031 has no day 31"),
        ("April 26, 2031 8:00 PM", "24-hour clock"),
        ("", "four-digit year"),
        ("2031-02-29", "February 2031 has no day 29"),
        ("2100-02-29", "February 2100 has no day 29"),
        ("2031-26-04", "month must be from 1 to 12, not 26"),
        ("2031-366", "no day 366"),
        ("2031-W53-1", "no week 53"),
        ("2031-04-26T24:01", "hour must be"),
        ("2031-04-26T20:60", "minute must be"),
        ("2031-04-26T23:59:60Z", "second must be"),
        ("2031-04-26T20:5", "minute needs two digits"),
        ("2031-04-26T20:00.5", "`.5` is not understood"),
        ("2031-04-26T", "the time is not"),
        ("2031-04-26-05", "a time or a zone"),
        ("2031-04-26 8:00 PM", "24-hour clock"),
        ("2031-04-26 20:00 CST", "`CST` is not understood"),
        ("2031-04-26T20:00Z+01", "`+01` is not understood"),
        ("2031-04-26T20:00+130", "a zone is written"),
        ("2031-04-26T20:00+25", "zone's hour"),
    ] {
        assert_holds(parse_date(text).expect_err(text), cause);
    }
}
