title: Mohawk Valley
counties:
  NY: [Herkimer, Oneida]
