# Where make_cases.py finds the facts of each kind of relation: a file of the LRE relations, or the
# CounterFact records that have one of these prompts.
sport: {lre: person_plays_pro_sport}
instrument: {lre: person_plays_instrument}
mother_tongue: {lre: person_native_language}
headquarters: {lre: company_hq}
maker: {lre: product_by_company}
country: {lre: landmark_in_country}
continent: {lre: landmark_on_continent}
position: {lre: person_plays_position_in_sport}
official_language:
  counterfact: ["The official language of {} is", "In {}, the language spoken is", "In {}, they understand", "The law in {} declares the language", "In {}, an official language is"]
citizenship:
  counterfact: ["{} is a citizen of", "{} has a citizenship from", "{} holds a citizenship from", "{}, a citizen of", "{}, who is a citizen of", "{}, who has a citizenship from", "{}, who holds a citizenship from"]
network:
  counterfact: ["{} premiered on", "{} debuted on", "{} was originally aired on", "{} premieres on", "{} was released on", "{} is to debut on"]
religion:
  counterfact: ["{} follows the religion of", "The official religion of {} is", "{} is follower of", "{} is affiliated with the religion"]
capital:
  counterfact: ["The capital of {} is", "The capital city of {} is", "{}'s capital,", "{}'s capital is", "{}'s capital city,", "{}'s capital city is", "{}, which has the capital", "{}, which has the capital city"]
origin:
  counterfact: ["{} was created in", "{}, that was created in", "{} was created in the country of", "{}, created in", "{} was developed in", "{}, developed in"]
